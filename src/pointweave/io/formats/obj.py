"""Wavefront OBJ: vertices in the order stored, with their colours and normals, and polygons."""

import re
from pathlib import Path

import numpy as np

from pointweave.errors import warn
from pointweave.io import names
from pointweave.io.lines import content_lines, decode, parse_lists, parse_rows
from pointweave.io.table import Columns, Lists, Table, named, unit_rows


def read(path: Path) -> Table:
    statements: dict[str, list[str]] = {"v": [], "vn": [], "f": []}
    vertices, normals, faces = statements.values()
    known = []  # the counts of vertices and normals at each face, from which a negative index counts back
    for line in content_lines(re.sub(r"\\\r?\n", " ", decode(path.read_bytes()))):
        keyword, *rest = line.split(None, 1)
        if keyword in statements:
            if not rest:
                raise ValueError(f"is cut short or damaged: a line holds only '{keyword}'")
            statements[keyword].append(rest[0])
            if keyword == "f":
                known.append((len(vertices), len(normals)))
    if not vertices:
        raise ValueError("holds no points")

    columns = _vertex_columns(path, parse_lists(vertices, "vertices"))
    polygons = None
    given = parse_rows(normals, "normals", usecols=range(3)) if normals else np.empty((0, 3))
    if faces:
        text = "\n".join(faces)
        polygons = _indices(re.sub(r"/\S*", "", text), np.array(known)[:, 0])
        if np.any(polygons.sizes < 3):
            raise ValueError("is cut short or damaged: a face has fewer than three corners")
        # A corner is vertex/texture/normal.
        normal_text, corners_with_normals = re.subn(r"(?<!\S)[^\s/]+/[^\s/]*/(?=\S)", "", text)
        if normals and corners_with_normals == len(polygons.values):
            given = _averaged(given, _indices(normal_text, np.array(known)[:, 1]), polygons, len(vertices))
    if len(given) == len(vertices):
        columns |= named(names.NORMALS, given)
    return Table(columns, polygons)


def _vertex_columns(path: Path, rows: Lists) -> Columns:
    if rows.sizes.min() < 3:
        raise ValueError("is cut short or damaged: a vertex has fewer than three coordinates")
    columns = named(names.XYZ, rows.values[rows.starts[:, None] + np.arange(3)])
    if (is_coloured := rows.sizes >= 6).mean() > 0.5:
        colour = np.full((len(is_coloured), 3), np.nan)
        colour[is_coloured] = rows.values[rows.starts[is_coloured, None] + np.arange(3, 6)]
        columns |= named(names.COLOUR, colour)
        if len(bare := np.flatnonzero(~is_coloured)):
            warn(path, f"has no colour for {len(bare):,} of its vertices, the first being vertex {bare[0] + 1}")
    return columns


def _indices(text: str, known: np.ndarray) -> Lists:
    sizes, values = parse_lists(text.split("\n"), "faces", np.int64)
    return Lists(sizes, np.where(values < 0, values + np.repeat(known, sizes), values - 1))


def _averaged(normals: np.ndarray, chosen: Lists, polygons: Lists, count: int) -> np.ndarray:
    """One normal for each vertex, from those that its corners name."""
    for indices, limit in [(chosen.values, len(normals)), (polygons.values, count)]:
        if indices.min() < 0 or indices.max() >= limit:
            raise ValueError("has a face that names a vertex or normal that is not in the file")
    total = np.stack([np.bincount(polygons.values, axis, count) for axis in normals[chosen.values].T], axis=1)
    return unit_rows(total)
