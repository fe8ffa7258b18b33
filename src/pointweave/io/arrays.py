"""Clouds held as bare arrays: in memory, or in an NPY, NPZ or HDF5 file."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointweave.io import names
from pointweave.io.limits import check_count, check_size
from pointweave.io.table import Columns, Lists, Table, fields_of, named

_MOST_COLUMNS = 32  # past this, an array that is wider than it is long lies on its side
_POINTS = ["points", "xyz", "pos", "positions", "coord", "coords", "vertices", "verts", "pointcloud", "pc", "data"]
_TRIPLES = dict.fromkeys(["normals", "normal", "vertexnormals"], names.NORMALS) | dict.fromkeys(
    ["colour", "colours", "color", "colors", "rgb", "vertexcolors"], names.COLOUR
)


class Unread(NamedTuple):
    """A named array that is still in its file."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]

    @property
    def outline(self) -> np.ndarray:
        """An array of its shape and type that takes no memory."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)


def table_from_unread(arrays: list[Unread]) -> Table:
    """Only the arrays that belong to the cloud are read, or count against the limits."""
    points, count = _find_points({each.name: each.outline for each in arrays})
    check_count(count)
    used = [each for each in arrays if each.name in points or _is_used(each.name, each.outline, count)]
    if len({each.name for each in used}) < len(used):
        raise ValueError("has arrays of one name in several groups, but a file holds one object")
    check_count(max(max(each.shape, default=0) for each in used), "faces")
    check_size(sum(each.outline.nbytes for each in used))
    return table_from_arrays({each.name: each.load() for each in used})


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
    points, count = _find_points(arrays)
    columns = table_from_array(arrays[points[0]]).columns if len(points) == 1 else {}
    polygons = None
    face_columns = {}
    for name, values in arrays.items():
        if [name] == points or not _is_used(name, values, count):
            continue
        key = names.key(name)
        if values.dtype.kind == "S":
            values = np.strings.decode(values, "utf-8")
        if values.dtype.kind == "U" and np.any(values.astype(values.dtype.str[1:]).ravel().view(np.uint32) > 0x10FFFF):
            raise ValueError(f"has damaged text in '{name}'")
        values = _squeezed(values, count)
        if _are_faces(name, values):
            polygons = Lists.from_rows(values)
        elif key == "facelabels" and values.ndim == 1:
            face_columns["label"] = values
        elif key in _TRIPLES and values.shape == (count, 3):
            columns |= named(_TRIPLES[key], values)
        else:
            columns[name] = values
    if face_columns and (polygons is None or len(face_columns["label"]) != len(polygons.sizes)):
        raise ValueError("has face labels that do not match its faces")
    return Table(columns, polygons, face_columns)


def _find_points(arrays: Columns) -> tuple[list[str], int]:
    """The one or three arrays that hold the coordinates, and the count of points."""
    if xyz := names.find_all(names.XYZ, arrays):
        return xyz, len(np.atleast_1d(arrays[xyz[0]]))
    points = arrays[name := _points_name(arrays)]
    return [name], points.size if points.dtype.names else len(table_from_array(points).columns["x"])


def _squeezed(values: np.ndarray, count: int) -> np.ndarray:
    return values.squeeze() if values.shape in [(count, 1), (1, count), (1, count, 3)] and count > 1 else values


def _are_faces(name: str, values: np.ndarray) -> bool:
    return names.key(name) in ("faces", "triangles") and values.ndim == 2 and values.dtype.kind in "iu"


def _is_used(name: str, values: np.ndarray, count: int) -> bool:
    values = _squeezed(values, count)
    if _are_faces(name, values) or (names.key(name) == "facelabels" and values.ndim == 1):
        return True
    is_field = values.shape[:1] == (count,) and values.dtype.kind in "iufbSU"
    if not is_field and values.size > 1 and names.find("label", [name]):
        raise ValueError(f"has {count:,} points, but '{name}' has shape {values.shape}")
    return is_field


def _points_name(arrays: Columns) -> str:
    by_key = {names.key(name): name for name in arrays}
    tables = [name for name, values in arrays.items() if values.ndim > 1 or values.dtype.names]
    if found := [by_key[key] for key in _POINTS if key in by_key] or (tables if len(tables) == 1 else []):
        return found[0]
    raise ValueError(f"does not say which array holds the points ({', '.join(arrays)}); name one 'points'")
