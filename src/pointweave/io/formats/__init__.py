"""One module a format. Each has `read(path) -> Table`, and `write(path, table)` if the format can hold labels."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

_MODULES = {
    **dict.fromkeys([".xyz", ".txt", ".csv", ".tsv", ".pts", ".asc"], "text"),
    **{f".{name}": name for name in ["ply", "pcd", "las", "npy", "npz", "e57", "off", "obj", "stl", "gltf"]},
    ".laz": "las",
    ".glb": "gltf",
    ".bin": "kitti",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}
SUFFIXES = frozenset(_MODULES)
WRITABLE = frozenset(suffix for suffix, name in _MODULES.items() if name in ("text", "ply", "pcd", "las", "npy"))


def format_of(path: Path) -> ModuleType:
    """Imported on demand, since each may bring a heavy library."""
    if (name := _MODULES.get(path.suffix.lower())) is None:
        raise ValueError(f"is not a known kind of file; those end in {' '.join(sorted(SUFFIXES))}")
    return import_module(f"{__name__}.{name}")
