"""Which files `predict` reads."""

import glob
import os
from itertools import chain
from pathlib import Path

from pointweave.config.terms import OUTPUT_NAME
from pointweave.data.folders import find_clouds
from pointweave.errors import PointweaveError


def _matches(path: Path) -> list[Path]:
    """Windows leaves it to each program to expand `*.ply`. A name that exists is no pattern."""
    found = [] if os.path.lexists(path) else glob.glob(os.fspath(path), recursive=True)  # noqa: PTH207
    return sorted(map(Path, found)) or [path]


def find_files(paths: tuple[Path, ...], out: Path) -> tuple[dict[Path, Path], dict[Path, PointweaveError]]:
    """Each input file, with its path below the folder that it was found in. Then the folders that gave none."""
    files = {}
    problems = {}
    for path in chain.from_iterable(map(_matches, paths)):
        if not path.is_dir():
            files[path] = Path(path.name)
            continue
        try:
            found = [file.relative_to(path) for file in find_clouds(path)]
        except PointweaveError as error:
            problems[path] = error
            continue
        # Earlier outputs inside the folder are not inputs.
        folder = path.resolve()
        outputs = out.resolve()
        earlier = {name for name in found if OUTPUT_NAME.fullmatch(name.name) and outputs in (folder / name).parents}
        files |= {path / name: name for name in found if name not in earlier or len(earlier) == len(found)}
    return files, problems
