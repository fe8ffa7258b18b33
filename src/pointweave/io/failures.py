"""Formats raise ValueError with the cause; here that becomes one line that also names the file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointweave.errors import PointweaveError


class Refusal(ValueError):
    """A cause in our own words, which `parsing_as` passes on as it is."""


@contextmanager
def naming(source: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PointweaveError(f"{source}: {error.strerror or error}") from error
    except ValueError as error:
        raise PointweaveError(f"{source}: {' '.join(str(error).split())}") from error
    except MemoryError as error:
        raise PointweaveError(f"{source}: does not fit in memory") from error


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


def warn(source: str | Path, message: str) -> None:
    warnings.warn(f"{source}: {message}", stacklevel=2)
