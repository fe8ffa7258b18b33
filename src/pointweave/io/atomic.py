"""Writing a file so that a crash leaves the old one or the new one, never half of either."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def name_mark(path: Path) -> str:
    """For the hidden files that belong to `path`, whose own name may already be as long as a name can be."""
    return f"{zlib.crc32(os.fsencode(path.name.casefold())):08x}"


def remove_unfinished(path: Path) -> None:
    """Remove what a program that was killed left of its attempt to write `path`."""
    for leftover in path.parent.glob(f".{name_mark(path)}{'[0-9a-f]' * 8}.tmp*"):
        leftover.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, which replaces `path` if the block succeeds and is removed if not."""
    path = Path(path)
    # Hidden, so that a folder scan passes over it; the suffix stays because some libraries choose the format by it.
    temporary = path.with_name(f".{name_mark(path)}{os.urandom(4).hex()}.tmp{path.suffix}")
    temporary.touch(exist_ok=False)
    try:
        mode = temporary.stat().st_mode
        yield temporary
        temporary.chmod(mode)  # safetensors swaps in a file of its own, which only its owner can read
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
