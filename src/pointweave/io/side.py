"""Labels that are kept in a file beside the cloud, one a line."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointweave.errors import naming, warn
from pointweave.io import names
from pointweave.io.dialect import spoilt_cells
from pointweave.io.lines import decode, with_plain_nan
from pointweave.io.table import Table

SIDE_SUFFIXES = (".seg", ".labels")


def label_file(path: Path) -> Path | None:
    # Plain strings, because this runs for each of a folder's thousands of files.
    stem = os.fspath(path).removesuffix(path.suffix)
    candidates = [stem + spelling for suffix in SIDE_SUFFIXES for spelling in (suffix, suffix.upper())]
    if path.parent.name == "points":  # as in ShapeNetPart
        folders = [path.parents[1] / name / path.stem for name in ("points_label", "labels")]
        candidates += [f"{stem}{suffix}" for stem in folders for suffix in (*SIDE_SUFFIXES, ".txt")]
    return next(map(Path, filter(os.path.isfile, candidates)), None)


def _parsed(side: Path, cells: list[str], lines: list[str]) -> np.ndarray:
    with suppress(ValueError):
        return np.array([cell or "nan" for cell in cells], np.float64)
    if spoilt := set(spoilt_cells(cells, must_be_numbers=False)):
        with suppress(ValueError):
            ids = np.array(["nan" if row in spoilt else cell or "nan" for row, cell in enumerate(cells)], np.float64)
            first = cells[min(spoilt)]
            warn(side, f"left a gap for what is not a number, first in line {lines.index(first) + 1} ({first[:40]!r})")
            return ids
    return np.array(cells)


def with_side_labels(table: Table, path: Path) -> Table:
    """Add a side file's labels as a field, unless the cloud has labels that are more than LAS's stock field."""
    own = names.find("label", table.columns)
    if (own and names.key(own) != "classification") or not (side := label_file(path)):
        return table
    with naming(side):
        lines = [line.strip() for line in with_plain_nan(decode(side.read_bytes())).rstrip().splitlines()]
        points = len(next(iter(table.columns.values()), ()))
        faces = 0 if table.polygons is None else len(table.polygons.sizes)
        cells = lines if len(lines) in (points, faces or points) else list(filter(None, lines))
        labels = {"label": _parsed(side, cells, lines)}
        if len(cells) == points:
            return replace(table, columns=table.columns | labels)
        if len(cells) == faces > 0:
            return replace(table, face_columns=table.face_columns | labels)
        holds = f"{points:,} points" + (f" and {faces:,} faces" if faces else "")
        raise ValueError(f"has {len(cells):,} labels, but {path.name} has {holds}")
