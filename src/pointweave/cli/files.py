"""Which files `predict` reads, and where it writes them."""

import glob
import os
from itertools import chain, count
from pathlib import Path

from pointweave.config import OUTPUT_MARK
from pointweave.data.folders import find_clouds
from pointweave.errors import PointweaveError, blaming
from pointweave.io import output_suffix


def _matches(path: Path) -> list[Path]:
    """Windows leaves it to each program to expand `*.ply`. A name that exists is no pattern."""
    found = [] if os.path.lexists(path) else glob.glob(os.fspath(path), recursive=True)  # noqa: PTH207
    return sorted(map(Path, found)) or [path]


def find_files(paths: tuple[Path, ...], out: Path) -> tuple[dict[Path, Path], list[PointweaveError]]:
    """Each input file, with its path below the folder that it was found in."""
    files, problems = {}, []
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
        folder, outputs = path.resolve(), out.resolve()
        earlier = {name for name in found if OUTPUT_MARK in name.stem and outputs in (folder / name).parents}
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

    def claim(self, file: Path) -> Path:
        base, suffix = self._folder / self._inputs[file], self._suffix or output_suffix(file)
        names = (base.with_name(f"{base.stem}{OUTPUT_MARK}{f'_{n}' if n > 1 else ''}{suffix}") for n in count(1))
        with blaming(base.parent):
            path = next(p for p in names if self._key(p) not in self._taken and (self._overwrite or not p.exists()))
            path.parent.mkdir(parents=True, exist_ok=True)
        self._taken.add(self._key(path))
        return path
