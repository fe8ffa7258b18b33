"""Which files are clouds, what to call them, and which other files belong to them."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pointweave.errors import naming
from pointweave.io import pointcept
from pointweave.io.formats import SUFFIXES, format_of
from pointweave.io.side import label_file


def is_cloud_file(path: str | Path) -> bool:
    """Whether a scan of a folder should take the file for a cloud. A damaged cloud counts, where its suffix tells."""
    path = path if isinstance(path, Path) else Path(path)
    match path.suffix.lower():
        case ".npy":
            return not pointcept.is_side_array(path)
        case ".bin":
            return _is_kitti_scan(path)
        case suffix:
            return suffix in SUFFIXES


def cloud_name(path: str | Path) -> Path:
    """The path that people know a cloud by: its own, or in Pointcept's layout that of its folder."""
    path = Path(path)
    if not pointcept.holds_points(path):
        return path
    return path.parent if path.parent.name not in ("", "..") else path.parent.resolve()


def side_files(path: str | Path) -> list[Path]:
    """The other files that `read(path)` depends on."""
    path = Path(path)
    with naming(path):
        others = format_of(path).companions(path) if path.suffix.lower() in (".gltf", ".bin") else []
        return [*filter(None, [label_file(path)]), *others, *pointcept.field_files(path)]


def _is_kitti_scan(path: Path) -> bool:
    kitti = format_of(path)
    try:
        if not path.is_file():
            return False
        if kitti.companions(path):
            return True
        folder = path.absolute().parent
        return kitti.is_scan(path) and folder / path.name not in _gltf_buffers(folder, folder.stat().st_mtime_ns)
    except OSError:
        return False


@lru_cache(maxsize=16)
def _gltf_buffers(folder: Path, _changed: int) -> set[Path]:
    """Cached, as a folder may hold thousands of scans."""
    buffers: set[Path] = set()
    for scene in folder.glob("*.gltf", case_sensitive=False):
        with suppress(OSError, ValueError):  # reading the scene will say what is wrong with it
            buffers.update(Path(os.path.normpath(buffer)) for buffer in format_of(scene).companions(scene))
    return buffers
