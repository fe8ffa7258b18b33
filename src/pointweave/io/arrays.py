"""Clouds held as bare arrays: in memory, or in an NPY, NPZ or HDF5 file."""

import numpy as np

from pointweave.io import names
from pointweave.io.table import Columns, Lists, Table, fields_of, named

_MOST_COLUMNS = 32  # past this, an array that is wider than it is long lies on its side
_POINTS = ["points", "xyz", "pos", "positions", "coord", "coords", "vertices", "verts", "pointcloud", "pc", "data"]
_TRIPLES = dict.fromkeys(["normals", "normal", "vertexnormals"], names.NORMALS) | dict.fromkeys(
    ["colour", "colours", "color", "colors", "rgb", "vertexcolors"], names.COLOUR
)


def table_from_array(array: np.ndarray) -> Table:
    if array.dtype.names:
        return table_from_arrays(fields_of(array.reshape(-1)))
    if array.dtype.kind not in "iuf":
        raise ValueError(f"holds values of type {array.dtype}, not numbers")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and len(array) == 3 and array.shape[1] > _MOST_COLUMNS:
        array = array.T
    if array.ndim != 2 or not 3 <= array.shape[1] <= max(len(array), _MOST_COLUMNS):
        raise ValueError(f"has shape {array.shape}, but one cloud is N rows of 3 or more columns")
    return Table(named(names.positional(array.shape[1]), array))


def table_from_arrays(arrays: Columns) -> Table:
    """Join named arrays: the points, and whatever else has a row for each of them."""
    arrays, columns = dict(arrays), {}
    if not names.find_all(names.XYZ, arrays):
        columns = table_from_array(arrays.pop(_points_name(arrays))).columns
    count = len(np.atleast_1d(next(iter(columns.values())) if columns else arrays[names.find("x", arrays) or ""]))

    polygons, face_columns = None, {}
    for name, values in arrays.items():
        key = names.key(name)
        if values.dtype.kind == "S":
            values = np.strings.decode(values, "utf-8")
        if values.dtype.kind == "U" and np.any(values.astype(values.dtype.str[1:]).ravel().view(np.uint32) > 0x10FFFF):
            raise ValueError(f"has damaged text in '{name}'")
        if values.shape in [(count, 1), (1, count), (1, count, 3)] and count > 1:
            values = values.squeeze()
        if key in ("faces", "triangles") and values.ndim == 2 and values.dtype.kind in "iu":
            polygons = Lists.from_rows(values)
        elif key == "facelabels" and values.ndim == 1:
            face_columns["label"] = values
        elif key in _TRIPLES and values.shape == (count, 3):
            columns |= named(_TRIPLES[key], values)
        elif values.shape[:1] == (count,) and values.dtype.kind in "iufbU":
            columns[name] = values
        elif values.size > 1 and names.find("label", [name]):
            raise ValueError(f"has {count:,} points, but '{name}' has shape {values.shape}")
    if face_columns and (polygons is None or len(face_columns["label"]) != len(polygons.sizes)):
        raise ValueError("has face labels that do not match its faces")
    return Table(columns, polygons, face_columns)


def _points_name(arrays: Columns) -> str:
    by_key = {names.key(name): name for name in arrays}
    tables = [name for name, values in arrays.items() if values.ndim > 1 or values.dtype.names]
    if found := [by_key[key] for key in _POINTS if key in by_key] or (tables if len(tables) == 1 else []):
        return found[0]
    raise ValueError(f"does not say which array holds the points ({', '.join(arrays)}); name one 'points'")
