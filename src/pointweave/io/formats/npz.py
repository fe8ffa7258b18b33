"""NumPy's .npz: named arrays in a zip file."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from pointweave.errors import warn
from pointweave.io.arrays import Unread, table_from_unread
from pointweave.io.failures import parsing_as
from pointweave.io.formats.npy import PickleError, load, read_header
from pointweave.io.table import Table


def read(path: Path) -> Table:
    with unread_arrays(path) as arrays:
        return table_from_unread(arrays)


@contextmanager
def unread_arrays(path: Path) -> Iterator[list[Unread]]:
    with parsing_as("an .npz file"):
        archive = zipfile.ZipFile(path)
    with archive:
        arrays = []
        for member in archive.infolist():
            if (name := member.filename.removesuffix(".npy")) != member.filename:
                try:
                    with parsing_as("an .npz file"), archive.open(member) as file:
                        arrays.append(Unread(name, *read_header(file), partial(_load, archive, member)))
                except PickleError:
                    warn(path, f"skipped '{name}', which holds pickled Python objects")
        yield arrays


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with parsing_as("an .npz file"), archive.open(member) as file:
        return load(file, member.file_size)
