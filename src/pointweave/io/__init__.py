"""Reading and writing point clouds and meshes. Importing this costs only NumPy."""

from pointweave.io.cloud import Cloud, finite_rows
from pointweave.io.formats import SUFFIXES
from pointweave.io.limits import MAX_POINTS
from pointweave.io.reading import read, side_files
from pointweave.io.surface import sample_surface
from pointweave.io.writing import output_suffix, write

__all__ = [
    "MAX_POINTS",
    "SUFFIXES",
    "Cloud",
    "finite_rows",
    "output_suffix",
    "read",
    "sample_surface",
    "side_files",
    "write",
]
