"""The one exception that users are meant to see, and warnings about their files."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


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
        cause = (
            "does not fit in memory" if isinstance(error, MemoryError) else getattr(error, "strerror", None) or error
        )
        raise PointweaveError(f"{subject}: {' '.join(str(cause).split())}") from error


def naming(source: object) -> AbstractContextManager[None]:
    """Around reading or writing a file, where a `ValueError` gives the cause."""
    return blaming(source, ValueError, MemoryError)


def warn(source: object, message: str) -> None:
    warnings.warn(f"{source}: {message}", stacklevel=2)
