"""Which files `predict` reads, and where it writes them."""

import glob
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from pointweave.config.terms import OUTPUT_MARK, OUTPUT_NAME
from pointweave.data.folders import find_clouds
from pointweave.data.seal import is_output
from pointweave.errors import PointweaveError, blaming
from pointweave.io import output_suffix
from pointweave.terminal import say


def _matches(path: Path) -> list[Path]:
    """Windows leaves it to each program to expand `*.ply`. A name that exists is no pattern."""
    found = [] if os.path.lexists(path) else glob.glob(os.fspath(path), recursive=True)  # noqa: PTH207
    return sorted(map(Path, found)) or [path]


def find_files(paths: tuple[Path, ...], out: Path) -> tuple[dict[Path, Path], list[PointweaveError]]:
    """Each input file, with its path below the folder that it was found in."""
    files = {}
    problems = []
    for path in chain.from_iterable(map(_matches, paths)):
        if not path.is_dir():
            files[path] = Path(path.name)
            continue
        try:
            found = [file.relative_to(path) for file in find_clouds(path)]
        except PointweaveError as error:
            problems.append(error)
            continue
        # Earlier outputs inside the folder are not inputs.
        folder = path.resolve()
        outputs = out.resolve()
        earlier = {name for name in found if OUTPUT_NAME.fullmatch(name.name) and outputs in (folder / name).parents}
        files |= {path / name: name for name in found if name not in earlier or len(earlier) == len(found)}
    return files, problems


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

    @contextmanager
    def claim(self, file: Path) -> Iterator[Path]:
        """The name for a file's output. A hidden file holds it against other commands until the block ends."""
        base = self._folder / self._inputs[file]
        suffix = self._suffix or output_suffix(file)
        names = (base.with_name(f"{base.stem}{OUTPUT_MARK}{f'_{n}' if n > 1 else ''}{suffix}") for n in count(1))
        with blaming(base.parent):
            base.parent.mkdir(parents=True, exist_ok=True)
            path = next(filter(self._take, names))
        try:
            yield path
        finally:
            _hold_for(path).unlink(missing_ok=True)

    def _take(self, path: Path) -> bool:
        if self._key(path) in self._taken:
            return False
        try:
            _hold_for(path).touch(exist_ok=False)
        except FileExistsError:
            return False
        if os.path.lexists(path) and not (self._overwrite and is_output(path)):
            _hold_for(path).unlink()
            if self._overwrite:
                say(f"Kept {path}, which is not as predict wrote it.")
            return False
        self._taken.add(self._key(path))
        return True


def _hold_for(path: Path) -> Path:
    """Not named after the file, whose name may already be as long as a name can be."""
    return path.with_name(f".{zlib.crc32(os.fsencode(path.name.casefold())):08x}.taken")
