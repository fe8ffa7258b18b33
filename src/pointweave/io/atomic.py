"""Writing a file so that a crash leaves the old one or the new one, never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, which replaces `path` if the block succeeds and is removed if not."""
    path = Path(path)
    # Hidden, so that a folder scan passes over it; the suffix stays because some libraries choose the format by it.
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp{path.suffix}")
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
