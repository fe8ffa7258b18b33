"""Pointcept's layout: a folder for each cloud, with coord.npy and one more array for each field."""

import re
from pathlib import Path

_POINTS = "coord.npy"
_FIELD = re.compile(r"(color|normal|strength|superpoint|(segment|instance).*)\.npy")


def holds_points(path: Path) -> bool:
    return path.name == _POINTS


def is_side_array(path: Path) -> bool:
    return bool(_FIELD.fullmatch(path.name) or path.name == "pose.npy") and path.with_name(_POINTS).is_file()


def field_files(path: Path) -> list[Path]:
    if not holds_points(path):
        return []
    return sorted(side for side in path.parent.glob("*.npy") if _FIELD.fullmatch(side.name))
