"""Labels that are kept in a file beside the cloud, one a line."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointweave.io import names
from pointweave.io.failures import naming
from pointweave.io.lines import decode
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


def with_side_labels(table: Table, path: Path) -> Table:
    """Add a side file's labels as a field, unless the cloud has labels that are more than LAS's stock field."""
    own = names.find("label", table.columns)
    if (own and names.key(own) != "classification") or not (side := label_file(path)):
        return table
    with naming(side):
        cells = [line.strip() for line in decode(side.read_bytes()).rstrip().splitlines()]
        points = len(next(iter(table.columns.values()), ()))
        faces = 0 if table.polygons is None else len(table.polygons.sizes)
        if len(cells) not in (points, faces or points):
            cells = list(filter(None, cells))
        try:
            labels = {"label": np.array([cell or "nan" for cell in cells], np.float64)}
        except ValueError:
            labels = {"label": np.array(cells)}
        if len(cells) == points:
            return replace(table, columns=table.columns | labels)
        if len(cells) == faces > 0:
            return replace(table, face_columns=table.face_columns | labels)
        holds = f"{points:,} points" + (f" and {faces:,} faces" if faces else "")
        raise ValueError(f"has {len(cells):,} labels, but {path.name} has {holds}")
