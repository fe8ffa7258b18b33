"""A table on disk, for rows that need not fit in memory."""

import tempfile
import threading
from pathlib import Path
from typing import Any, Self

import numpy as np

from pointweave.errors import blaming


class Spill:
    """Its file has no name, so it is gone when the program is, however that ends. Threads may share it."""

    def __init__(self, folder: Path | None, dtype: Any, width: int) -> None:
        self._subject = f"{folder or tempfile.gettempdir()}: cannot hold the temporary files (see --temp-dir)"
        self._dtype, self.width = np.dtype(dtype), width
        self._row_bytes = self._dtype.itemsize * width
        self._lock = threading.RLock()
        self._length = 0
        with blaming(self._subject):
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with blaming(self._subject):
            self._file.close()

    def append(self, rows: np.ndarray) -> range:
        with self._lock:
            self.write(first := self._length, rows)
        return range(first, first + len(rows))

    def write(self, first: int, rows: np.ndarray) -> None:
        with self._lock, blaming(self._subject):
            self._file.seek(first * self._row_bytes)
            self._file.write(np.ascontiguousarray(rows, self._dtype).reshape(-1).data)
            self._length = max(self._length, first + len(rows))

    def read(self, *runs: range) -> np.ndarray:
        """The rows of these runs, end to end."""
        rows = np.empty((sum(map(len, runs)), self.width), self._dtype)
        done = 0
        with self._lock, blaming(self._subject):
            for run in runs:
                self._file.seek(run.start * self._row_bytes)
                self._file.readinto(rows[done : done + len(run)].reshape(-1).data)
                done += len(run)
        return rows
