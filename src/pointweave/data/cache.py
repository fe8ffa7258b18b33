"""What was worked out from each file, on disk, so that a second run parses nothing and a folder need not fit in memory.

Each record is a file that appears whole and never changes. Nothing is locked, so several programs and machines may
share the folder, on a network file system too. A record that has gone or is damaged is simply worked out again.
"""

import hashlib
import os
import shutil
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

_KEPT_SECONDS = 30 * 24 * 3600
_PACKAGE = Path(__file__).parents[1]


def cache_folder() -> Path:
    return Path(os.environ.get("POINTWEAVE_CACHE") or user_cache_path("pointweave"))


def _code_digest() -> str:
    """What is cached is only as good as the code that made it."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))).hexdigest()


def hash_of(value: object, digits: int = 32) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:digits]


def _checksum(record: bytes) -> bytes:
    return zlib.crc32(record, 1).to_bytes(4)


def _remove_unused(folder: Path) -> None:
    with suppress(OSError):
        for path in folder.iterdir():
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


class Cache:
    """A folder of records for each data folder and way of reading it. What is unused for a month is removed."""

    def __init__(self, root: Path, settings: object) -> None:
        subsets = cache_folder() / "subsets"
        self._cleanup = ExitStack()
        self._folder = subsets / hash_of((root.resolve(), settings, _code_digest()))
        try:
            subsets.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            self._write("in use", b"")
        except OSError:  # As on a read-only or full disk.
            self._folder = Path(self._cleanup.enter_context(TemporaryDirectory()))
        _remove_unused(subsets)
        _remove_unused(self._folder)

    def get(self, key: object) -> bytes | None:
        try:
            content = (path := self._folder / hash_of(key)).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        return content[4:] if content[:4] == _checksum(content[4:]) else None

    def put(self, key: object, record: bytes) -> None:
        with suppress(OSError):
            self._write(key, record)

    def _write(self, key: object, record: bytes) -> None:
        """Not synced, which would take longer than parsing. The checksum finds what a crash has damaged."""
        temporary = self._folder / os.urandom(8).hex()
        try:
            temporary.write_bytes(_checksum(record) + record)
            temporary.replace(self._folder / hash_of(key))
        finally:
            temporary.unlink(missing_ok=True)

    def close(self) -> None:
        self._cleanup.close()
