"""Pools on disk, so that a second run parses nothing and a folder need not fit in memory."""

import hashlib
import json
import os
import sqlite3
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from pointweave.errors import blaming
from pointweave.io import side_files

_KEPT_SECONDS = 30 * 24 * 3600
_PACKAGE = Path(__file__).parents[1]


def cache_folder() -> Path:
    return Path(os.environ.get("POINTWEAVE_CACHE") or user_cache_path("pointweave"))


def _code_digest() -> str:
    """What is cached is only as good as the code that made it."""
    files = sorted(file for part in ("io", "data") for file in (_PACKAGE / part).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def stamp_of(path: Path) -> str:
    """Changes whenever the file, or a label file beside it, does."""
    with blaming(path):
        states = [file.stat() for file in (path, *side_files(path))]
    return repr([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])


def _key(name: str) -> bytes:
    return bytes(Path(name).absolute())


class Cache:
    """One SQLite file for each data folder and way of reading it. Files unused for a month are removed."""

    def __init__(self, root: Path, settings: object) -> None:
        folder = cache_folder() / "pools"
        name = hashlib.sha256(ascii((root.resolve(), settings, _code_digest())).encode()).hexdigest()[:32]
        self._path: Path | str = folder / f"{name}.sqlite"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch()
        except OSError:
            self._path = ""  # SQLite's name for a temporary database.
        with suppress(OSError):
            for old in folder.glob("*.sqlite"):
                if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    old.unlink()
        self._database = sqlite3.connect(self._path, timeout=60, isolation_level=None)
        # Of two processes that switch a new file to WAL at once, SQLite fails one without waiting.
        with blaming(f"the cache {folder}"), FileLock(folder / ".lock") if self._path else nullcontext():
            self._run("pragma journal_mode = wal")
            self._run("pragma synchronous = normal")
            self._run("create table if not exists pools (cloud blob primary key, stamp text, facts text, arrays blob)")

    def _run(self, statement: str, *values: object) -> Any:
        with blaming(f"the cache {self._path} (it is safe to delete; POINTWEAVE_CACHE moves it)", sqlite3.Error):
            return self._database.execute(statement, values).fetchone()

    def facts(self, name: str, stamp: str) -> dict[str, Any] | None:
        row = self._run("select facts from pools where cloud = ? and stamp = ?", _key(name), stamp)
        return row and json.loads(row[0])

    def arrays(self, name: str) -> bytes:
        return self._run("select arrays from pools where cloud = ?", _key(name))[0]

    def put(self, name: str, stamp: str, facts: dict[str, Any], arrays: bytes) -> None:
        self._run("replace into pools values (?, ?, ?, ?)", _key(name), stamp, json.dumps(facts), arrays)

    def close(self) -> None:
        self._database.close()
