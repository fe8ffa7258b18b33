"""What a format reads and writes: named columns and polygons, with no meaning attached yet."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pointweave.io.failures import Refusal

if TYPE_CHECKING:
    from pointweave.io.axes import Axes

Columns = dict[str, np.ndarray]

_ROWS_IN_CACHE = 8192  # work that passes over the same rows several times is faster in blocks of this size


class Lists(NamedTuple):
    """Rows of differing length, such as the corners of polygons, laid end to end."""

    sizes: np.ndarray
    values: np.ndarray

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> "Lists":
        return cls(np.full(len(rows), rows.shape[1]), rows.reshape(-1))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes


@dataclass(frozen=True)
class Table:
    columns: Columns
    polygons: Lists | None = None
    face_columns: Columns = field(default_factory=dict)
    header: Any = None  # what else a format keeps, so that it can write the file back as it came
    format_name: str = ""  # the module that read it
    axes: "Axes | None" = None  # where more than the names of the columns tells their units
    up: str | None = None
    withheld: np.ndarray | None = None
    las_classes: np.ndarray | None = None


def runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The indices `starts[i] .. starts[i] + sizes[i] - 1`, for each i in turn."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def named(names: Iterable[str], rows: np.ndarray) -> Columns:
    return dict(zip(names, rows.T, strict=True))


def fields_of(records: np.ndarray) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def as_records(columns: Columns) -> np.ndarray:
    """A packed little-endian structured array, which is the body of a binary PLY, PCD or NPY file."""
    dtype = [(name, values.dtype.newbyteorder("<"), values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), dtype)
    for start in range(0, len(records), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        for name, values in columns.items():
            records[name][rows] = values[rows]
    return records


def flattened(columns: Columns) -> Columns:
    """Split each field of several values a point, for formats that have no such thing."""
    flat = {}
    for name, values in columns.items():
        if values.ndim == 1:
            flat[name] = values
        else:
            flat |= {f"{name}_{index}": part for index, part in enumerate(values.reshape(len(values), -1).T)}
    return flat


def fits(values: np.ndarray, dtype: Any) -> bool:
    """Whether `dtype` holds every value exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        # The first few usually show it where it does not.
        return all(np.array_equal(part.astype(dtype), part, equal_nan=True) for part in (values[:64], values))


def narrowed(values: np.ndarray, *dtypes: Any) -> np.ndarray:
    """`values` as the first of `dtypes` that loses nothing, or else as they are."""
    return next((values.astype(dtype) for dtype in dtypes if fits(values, dtype)), values)


def joined(parts: list[Columns]) -> Columns:
    """The rows of several parts one after another, with the fields that all of them have."""
    if not parts:
        raise Refusal("holds no points")
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1, or zero where it has no direction."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros(vectors.shape), where=(lengths > 0) & (lengths < np.inf))
