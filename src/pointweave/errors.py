"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class PointweaveError(Exception):
    """A problem that the user can mend. The message names the cause, and the command prints it with no traceback."""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional dependency."""
    try:
        yield
    except ImportError as error:
        raise PointweaveError(f"{purpose} needs an extra: pip install 'pointweave[{extra}]'") from error


@contextmanager
def blaming(subject: object, *kinds: type[Exception]) -> Iterator[None]:
    """Turn the system's errors, and those of the given kinds, into a `PointweaveError` that names `subject`."""
    caught: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except caught as error:
        raise PointweaveError(f"{subject}: {getattr(error, 'strerror', None) or error}") from error
