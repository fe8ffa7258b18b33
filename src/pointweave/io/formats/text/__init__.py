"""Tables of text, as scanners, CloudCompare and spreadsheets save them."""

from pointweave.io.formats.text.reading import read
from pointweave.io.formats.text.writing import write

__all__ = ["read", "write"]
