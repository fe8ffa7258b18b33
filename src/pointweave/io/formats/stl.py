"""STL, binary or text. Each triangle has three vertices of its own, as stored."""

import re
from pathlib import Path

import numpy as np

from pointweave.io import names
from pointweave.io.limits import check_complete, check_count
from pointweave.io.lines import decode, parse_rows, report_surplus, with_plain_nan
from pointweave.io.table import Lists, Table, named

_HEADER_SIZE = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read(path: Path) -> Table:
    data = path.read_bytes()
    # Binary files may start with "solid" too, but the count in their header has a zero byte.
    is_text = data.startswith((b"\xff\xfe", b"\xfe\xff")) or (
        b"\0" not in data[:512] and b"solid" in data[:512].lower()
    )
    vertices = _text_vertices(with_plain_nan(decode(data))) if is_text else _binary_vertices(path, data)
    return Table(named(names.XYZ, vertices), Lists.from_rows(np.arange(len(vertices)).reshape(-1, 3)))


def _binary_vertices(path: Path, data: bytes) -> np.ndarray:
    check_complete(_HEADER_SIZE, len(data), "bytes")
    count = check_count(int.from_bytes(data[80:_HEADER_SIZE], "little"), "faces")
    check_complete(count, (len(data) - _HEADER_SIZE) // _TRIANGLE.itemsize, "faces")
    report_surplus(path, data[_HEADER_SIZE + count * _TRIANGLE.itemsize :])
    return np.frombuffer(data, _TRIANGLE, count, _HEADER_SIZE)["corners"].reshape(-1, 3)


def _text_vertices(text: str) -> np.ndarray:
    text = text.lower()
    if "endsolid" not in text.rpartition("endfacet")[2]:
        raise ValueError("is cut short: it does not end with 'endsolid'")
    rows = re.findall(r"\svertex[ \t]+(\S[^\r\n]*)", text)
    if len(rows) != 3 * text.count("endfacet"):
        raise ValueError("has a facet that does not have three vertices")
    if not rows:
        raise ValueError("holds no points")
    return parse_rows(rows, "vertices", usecols=range(3))
