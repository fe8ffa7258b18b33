"""NumPy's .npy: an (N, 3 or more) array, or a structured one, which is what lets a written label have a name."""

import math
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from pointweave.errors import naming
from pointweave.io import names, pointcept
from pointweave.io.arrays import table_from_array, table_from_arrays
from pointweave.io.failures import Refusal, parsing_as
from pointweave.io.limits import check_complete, check_count, check_size
from pointweave.io.table import Table, as_records


class PickleError(Refusal):
    pass


def read(path: Path) -> Table:
    array = _load_file(path)
    if array.dtype.names or not (sides := pointcept.field_files(path)):
        return table_from_array(array)
    arrays = {"coord": array}
    for side in sides:
        with naming(side):
            values = _load_file(side)
            if values.shape[:1] != array.shape[:1]:
                raise ValueError(f"has shape {values.shape}, but {path.name} has {array.shape}")
        is_only_labels = side.stem.startswith("segment") and not names.find("label", [*arrays, side.stem])
        arrays["segment" if is_only_labels else "intensity" if side.stem == "strength" else side.stem] = values
    return table_from_arrays(arrays)


def _load_file(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return load(file, path.stat().st_size)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    with parsing_as("a NumPy array"):
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise PickleError("holds pickled Python objects, which are never loaded; save an array of numbers")
    return shape, dtype


def load(file: IO[bytes], size: int) -> np.ndarray:
    """The array in a stream of `size` bytes, once its header has been found to tell the truth."""
    shape, dtype = read_header(file)
    check_count(max(shape, default=0))
    check_complete(check_size(math.prod(shape) * dtype.itemsize), size - file.tell(), "bytes")
    file.seek(0)
    with parsing_as("a NumPy array"):
        return npy.read_array(file, allow_pickle=False)


def write(path: Path, table: Table) -> None:
    with path.open("wb") as file:
        np.save(file, as_records(table.columns), allow_pickle=False)
