"""What Open3D and CloudCompare need of a PLY or PCD file, where it costs no information."""

import numpy as np

from pointweave.io import names, roles
from pointweave.io.table import Columns, fits

_SHOWN = ("label", "confidence")


def with_narrow_types(columns: Columns) -> Columns:
    """Open3D misreads float64 in PCD and a vector of mixed types, and both programs misread 16-bit colour."""
    numbers = roles.numeric(columns)
    changed: Columns = {}
    for axes in (names.XYZ, names.NORMALS):
        vector = {name: numbers[name] for name in names.find_all(axes, numbers)}
        if any(values.dtype.name == "float64" for values in vector.values()):
            dtype = np.float32 if all(fits(values, np.float32) for values in vector.values()) else np.float64
            changed |= {name: values.astype(dtype, copy=False) for name, values in vector.items()}
    colour = {name: numbers[name] for name in names.find_all(names.COLOUR, numbers)}
    if all(values.dtype.name == "uint16" for values in colour.values()):
        for step in (1, 257, 256):  # the ways in which programs put a byte into 16 bits
            if all(values.max() <= 255 * step and not np.any(values % step) for values in colour.values()):
                changed |= {name: (values // step).astype(np.uint8) for name, values in colour.items()}
                break
    return columns | changed


def with_scalar_copies(columns: Columns) -> Columns:
    """CloudCompare loads a PLY property unasked only if it is called scalar_something, and holds it as float32."""
    lacking = [name for name in _SHOWN if name in columns and f"scalar_{name}" not in columns]
    return columns | {f"scalar_{name}": _as_scalar(columns[name]) for name in lacking}


def without_scalar_copies(columns: Columns) -> Columns:
    copies = [
        f"scalar_{name}"
        for name in _SHOWN
        if name in columns
        and f"scalar_{name}" in columns
        and np.array_equal(_as_scalar(columns[name]), columns[f"scalar_{name}"], equal_nan=True)
    ]
    return {name: values for name, values in columns.items() if name not in copies}


@np.errstate(over="ignore", invalid="ignore")
def _as_scalar(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32) if values.dtype.kind == "f" else values
