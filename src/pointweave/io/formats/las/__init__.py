"""LAS and LAZ, through laspy."""

from pointweave.io.formats.las.reading import read
from pointweave.io.formats.las.writing import write

__all__ = ["read", "write"]
