"""HDF5: named arrays, in any group."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from pointweave.io.arrays import table_from_arrays
from pointweave.io.failures import parsing_as
from pointweave.io.limits import check_count, check_size
from pointweave.io.table import Table


@contextmanager
def opened(path: Path) -> Iterator[list[h5py.Dataset]]:
    """The file's arrays, unread and within the limits."""
    datasets: list[h5py.Dataset] = []
    with parsing_as("an HDF5 file"), h5py.File(path, "r") as file:
        file.visititems(lambda _, item: datasets.append(item) if isinstance(item, h5py.Dataset) else None)
        # Data that lives in other files is no part of this one.
        datasets = [dataset for dataset in datasets if dataset.shape and not (dataset.external or dataset.is_virtual)]
        check_count(max((max(dataset.shape) for dataset in datasets), default=0))
        check_size(sum(dataset.nbytes for dataset in datasets))
        yield datasets


def read(path: Path) -> Table:
    with opened(path) as datasets:
        arrays = [(dataset.name.rpartition("/")[2], _values(dataset)) for dataset in datasets]
    if len(dict(arrays)) < len(arrays):
        raise ValueError("has arrays of one name in several groups, but a file holds one object")
    return table_from_arrays(dict(arrays))


def _values(dataset: h5py.Dataset) -> np.ndarray:
    return dataset[()].astype(bytes) if h5py.check_string_dtype(dataset.dtype) else dataset[()]
