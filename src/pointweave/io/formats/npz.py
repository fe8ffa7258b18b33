"""NumPy's .npz: named arrays in a zip file."""

import zipfile
from pathlib import Path

from pointweave.io.arrays import table_from_arrays
from pointweave.io.failures import parsing_as, warn
from pointweave.io.formats.npy import PickleError, load
from pointweave.io.limits import check_size
from pointweave.io.table import Table


def read(path: Path) -> Table:
    arrays = {}
    with parsing_as("an .npz file"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_size(sum(member.file_size for member in members))
        for member in members:
            name = member.filename.removesuffix(".npy")
            try:
                with archive.open(member) as file:
                    arrays[name] = load(file, member.file_size)
            except PickleError:
                warn(path, f"skipped '{name}', which holds pickled Python objects")
    return table_from_arrays(arrays)
