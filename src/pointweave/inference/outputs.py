"""Where `predict` writes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from pointweave.config.terms import OUTPUT_MARK
from pointweave.data.seal import is_output
from pointweave.errors import PointweaveError, blaming
from pointweave.io import output_suffix
from pointweave.io.atomic import name_mark
from pointweave.terminal import say


class Outputs:
    """Names for the labelled files that are no input's, and no other output's."""

    def __init__(self, folder: Path, inputs: dict[Path, Path], format: str | None, overwrite: bool) -> None:
        self._folder, self._inputs, self._overwrite = folder, inputs, overwrite
        self._suffix = None if format is None else f".{format.lower().lstrip('.')}"
        if self._suffix and output_suffix(Path(f"a{self._suffix}")) != self._suffix:
            raise PointweaveError(f"labels cannot be written as {format!r}: choose ply, las, laz, pcd, csv or npy")
        self._taken = {self._key(path) for path in inputs} if overwrite else set()

    @staticmethod
    def _key(path: Path) -> str:
        return os.path.realpath(path).casefold()  # Some file systems ignore case.

    def suffix_for(self, file: Path) -> str:
        return self._suffix or output_suffix(file)

    def tidy(self, path: Path) -> None:
        """Remove the lock that a command which was killed has left beside its finished output."""
        if _lock_file(path).exists():
            with suppress(Timeout, OSError):
                _let_go(FileLock(_lock_file(path), timeout=0).acquire().lock)

    def existing(self, file: Path) -> Iterator[Path]:
        """The files that may be earlier outputs for this input."""
        return takewhile(os.path.lexists, self._names(file))

    @contextmanager
    def claim(self, file: Path, may_replace: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
        """The name for a file's output. A lock holds it against other commands until the block ends, or this one."""
        with blaming(folder := (self._folder / self._inputs[file]).parent):
            folder.mkdir(parents=True, exist_ok=True)
            path, hold = next((path, hold) for path in self._names(file) if (hold := self._take(path, may_replace)))
        try:
            yield path
        finally:
            _let_go(hold)

    def _names(self, file: Path) -> Iterator[Path]:
        base, suffix = self._folder / self._inputs[file], self.suffix_for(file)
        return (base.with_name(f"{base.stem}{OUTPUT_MARK}{f'_{n}' if n > 1 else ''}{suffix}") for n in count(1))

    def _take(self, path: Path, may_replace: Callable[[Path], bool]) -> FileLock | None:
        if self._key(path) in self._taken:
            return None
        hold = FileLock(_lock_file(path), timeout=0, thread_local=False)
        try:
            hold.acquire()
        except Timeout:
            return None
        if os.path.lexists(path) and not (may_replace(path) or (self._overwrite and is_output(path))):
            _let_go(hold)
            if self._overwrite:
                say(f"Kept {path}, which is not as predict wrote it.")
            return None
        self._taken.add(self._key(path))
        return hold


def _lock_file(path: Path) -> Path:
    return path.with_name(f".{name_mark(path)}.taken")


def _let_go(hold: BaseFileLock) -> None:
    with suppress(OSError):
        Path(hold.lock_file).unlink()
    hold.release()
