"""Formats raise ValueError with the cause. Here, so do the libraries that they call."""

from collections.abc import Iterator
from contextlib import contextmanager


class Refusal(ValueError):
    """A cause in our own words, which `parsing_as` passes on as it is."""


@contextmanager
def parsing_as(kind: str) -> Iterator[None]:
    """Wrap a library's parser, which meets a damaged file with an exception of any type."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError, Refusal):
        raise
    except BaseException as error:  # a panic in Rust code is no Exception
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise ValueError(f"is cut short, damaged or not {kind} ({cause})") from error
