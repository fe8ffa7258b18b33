"""KITTI's .bin, four float32 a point with no header, and SemanticKITTI's .label, one uint32 a point."""

from pathlib import Path

import numpy as np

from pointweave.errors import naming
from pointweave.io import names
from pointweave.io.limits import check_count
from pointweave.io.table import Table, named

_POINT_SIZE = 16
_ROWS_JUDGED = 512
_FARTHEST, _FINEST = 1e5, 1e-30  # data of other types, seen as float32, falls outside these


def read(path: Path) -> Table:
    if not is_scan(path):
        raise ValueError("is cut short or is not a KITTI scan, which has x, y, z and intensity as float32")
    count = check_count(path.stat().st_size // _POINT_SIZE)
    columns = named([*names.XYZ, "intensity"], np.fromfile(path, "<f4").reshape(count, 4))
    for side in companions(path):
        with naming(side):
            if (size := side.stat().st_size) != 4 * count:
                raise ValueError(f"has {size // 4:,} labels, but {path.name} has {count:,} points")
            columns |= named(["label", "instance"], np.fromfile(side, "<u2").reshape(count, 2))
    return Table(columns)


def companions(path: Path) -> list[Path]:
    candidates = [path.with_suffix(".label")]
    if (folder := path.absolute().parent).name == "velodyne":
        candidates.append(folder.with_name("labels") / candidates[0].name)
    return [side for side in candidates if side.is_file()][:1]


def is_scan(path: Path) -> bool:
    """Many programs call their files .bin, so only the values can tell."""
    count, spare = divmod(path.stat().st_size, _POINT_SIZE)
    if spare:
        return False
    offsets = (0, count // 2 * _POINT_SIZE)  # a scan may start with rows that had no return
    rows = np.concatenate([np.fromfile(path, "<f4", 4 * _ROWS_JUDGED, offset=at) for at in offsets]).reshape(-1, 4)
    with np.errstate(invalid="ignore"):
        sizes = np.abs(rows)
        if np.any((sizes > _FARTHEST) | ((sizes < _FINEST) & (sizes > 0))) or np.any(rows[:, 3] < 0):
            return False
    points = rows[np.isfinite(rows).all(axis=1), :3]
    return len(points) > 1 and bool(np.ptp(points, axis=0).any())
