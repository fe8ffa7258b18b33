"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class PointweaveError(Exception):
    """A problem that the user can mend. The message names the cause, and the command prints it with no traceback."""


@contextmanager
def blaming(subject: object, *kinds: type[Exception]) -> Iterator[None]:
    """Turn the system's errors, and those of the given kinds, into a `PointweaveError` that names `subject`."""
    caught: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except caught as error:
        raise PointweaveError(f"{subject}: {getattr(error, 'strerror', None) or error}") from error


def raise_all(problems: list[str], advice: str) -> None:
    """Report every bad file at once, so that the user need not find them one run at a time."""
    if len(problems) == 1:
        raise PointweaveError(f"{problems[0]} ({advice})")
    if problems:
        raise PointweaveError("\n  ".join([f"{len(problems)} files cannot be used ({advice}):", *problems]))
