"""Reading and writing point clouds and meshes. Importing this costs only NumPy."""

from pointweave.io.cloud import Cloud, finite_rows
from pointweave.io.finding import cloud_name, is_cloud_file, side_files
from pointweave.io.formats import SUFFIXES
from pointweave.io.limits import MAX_POINTS
from pointweave.io.reading import read
from pointweave.io.surface import sample_surface
from pointweave.io.writing import output_suffix, write

__all__ = [
    "MAX_POINTS",
    "SUFFIXES",
    "Cloud",
    "cloud_name",
    "finite_rows",
    "is_cloud_file",
    "output_suffix",
    "read",
    "sample_surface",
    "side_files",
    "write",
]
