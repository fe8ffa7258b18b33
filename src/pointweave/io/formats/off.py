"""OFF meshes, with normals (NOFF) or colours (COFF)."""

import re
from pathlib import Path

import numpy as np

from pointweave.io import names
from pointweave.io.limits import check_complete, check_count
from pointweave.io.lines import content_lines, decode, parse_lists, parse_rows, report_surplus
from pointweave.io.table import Lists, Table, fits, named, runs


def read(path: Path) -> Table:
    lines = content_lines(decode(path.read_bytes()))
    # Many of ModelNet's files have the counts glued to the keyword.
    keyword = re.fullmatch(r"\s*(?:ST)?(C?)(N?)OFF(.*)", lines[0], re.IGNORECASE) if lines else None
    if not keyword:
        raise ValueError("is not an OFF file: it does not start with 'OFF'")
    start = 1 if keyword[3].strip() else 2
    counts = (keyword[3].strip() or "".join(lines[1:2])).split()[:2]
    if len(counts) < 2 or not all(map(str.isdecimal, counts)):
        raise ValueError("has no counts of vertices and faces after 'OFF'")
    vertex_count, face_count = check_count(int(counts[0])), check_count(int(counts[1]), "faces")
    if not vertex_count:
        raise ValueError("holds no points")

    middle, end = start + vertex_count, start + vertex_count + face_count
    check_complete(vertex_count, len(lines) - start)
    check_complete(face_count, len(lines) - middle, "faces")
    report_surplus(path, lines[end:])
    vertices = parse_rows(lines[start:middle], "points")
    fields = [*names.XYZ, *names.NORMALS * bool(keyword[2]), *names.COLOUR * bool(keyword[1])]
    if vertices.shape[1] < len(fields):
        raise ValueError(f"has {vertices.shape[1]} values for each vertex, where its header promises {len(fields)}")
    fields += map(names.placeholder, range(len(fields), vertices.shape[1]))
    return Table(named(fields, vertices), _polygons(lines[middle:end]) if face_count else None)


def _polygons(lines: list[str]) -> Lists:
    """Each line has a count of corners, the corners, and perhaps a colour."""
    rows = parse_lists(lines, "faces")
    sizes = rows.values[rows.starts]
    if not (fits(sizes, np.uint32) and np.all(sizes < rows.sizes)):
        raise ValueError("is cut short or damaged: a face has fewer corners than it declares")
    sizes = sizes.astype(np.int64)
    return Lists(sizes, rows.values[runs(rows.starts + 1, sizes)])
