"""Results, messages and progress. Names from users' files are always shown as plain text."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: object) -> str:
    """Spell out what a terminal would obey, and bytes of file names that are not text."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))


def say(message: object) -> None:
    """Work goes on when nobody reads its messages any more, as under `2>&1 | head`."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except BrokenPipeError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """For a pipe whose reader has gone. Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say(f"Warning: {message}")
        yield


def show(result: object) -> None:
    """Results go to standard output, and nothing else does."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(result).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def progress_bar(shown: bool) -> "Progress":
    """A bar with the time left, drawn only on a terminal or in a notebook."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    return Progress(console=console, transient=True, disable=hidden, refresh_per_second=2, redirect_stdout=False)


def track[T](items: Iterable[T], description: str, shown: bool, total: int | None = None) -> Iterator[T]:
    if not shown:
        yield from items
        return
    with progress_bar(shown) as bar:
        yield from bar.track(items, total, description=description)
