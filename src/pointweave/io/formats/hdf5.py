"""HDF5: named arrays, in any group."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from pointweave.io.arrays import Unread, table_from_unread
from pointweave.io.failures import parsing_as
from pointweave.io.limits import check_count, check_size
from pointweave.io.table import Table


@contextmanager
def opened(path: Path, only: Container[str] | None = None) -> Iterator[list[h5py.Dataset]]:
    """The file's arrays, or `only` those of such names as "/data": unread and within the limits."""
    with parsing_as("an HDF5 file"), h5py.File(path, "r") as file:
        datasets = [dataset for dataset in _datasets(file) if only is None or dataset.name in only]
        check_count(max((max(dataset.shape) for dataset in datasets), default=0))
        check_size(sum(dataset.nbytes for dataset in datasets))
        yield datasets


def read(path: Path) -> Table:
    with unread_arrays(path) as arrays:
        return table_from_unread(arrays)


@contextmanager
def unread_arrays(path: Path) -> Iterator[list[Unread]]:
    with parsing_as("an HDF5 file"):
        file = h5py.File(path, "r")
    with file:
        with parsing_as("an HDF5 file"):
            arrays = list(map(_unread, _datasets(file)))
        yield arrays


def _datasets(file: h5py.File) -> list[h5py.Dataset]:
    datasets: list[h5py.Dataset] = []
    file.visititems(lambda _, item: datasets.append(item) if isinstance(item, h5py.Dataset) else None)
    # Data that lives in other files is no part of this one.
    return [dataset for dataset in datasets if dataset.shape and not (dataset.external or dataset.is_virtual)]


def _unread(dataset: h5py.Dataset) -> Unread:
    is_text = h5py.check_string_dtype(dataset.dtype) is not None

    def load() -> np.ndarray:
        with parsing_as("an HDF5 file"):
            return dataset[()].astype(bytes) if is_text else _with_gaps(dataset)

    dtype = np.dtype(f"S{dataset.dtype.itemsize}") if is_text else dataset.dtype
    return Unread(dataset.name.rpartition("/")[2], dataset.shape, dtype, load)


def _with_gaps(dataset: h5py.Dataset) -> np.ndarray:
    """NaN for the no-data value that netCDF's conventions declare."""
    values = dataset[()]
    declared = [dataset.attrs[name] for name in ("_FillValue", "missing_value") if name in dataset.attrs]
    if declared and values.dtype.kind in "iuf" and (is_missing := np.isin(values, np.hstack(declared))).any():
        return np.where(is_missing, np.nan, values)
    return values
