"""PLY."""

from pointweave.io.formats.ply.reading import read
from pointweave.io.formats.ply.writing import write

__all__ = ["read", "write"]
