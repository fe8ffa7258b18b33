"""The record that every format is read into."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pointweave.errors import naming, warn
from pointweave.io import names, placeholders, roles
from pointweave.io.arrays import table_from_array
from pointweave.io.axes import Axes, from_names
from pointweave.io.limits import check_count
from pointweave.io.table import Columns, Table
from pointweave.io.triangles import triangulate


@dataclass(frozen=True, eq=False)
class Cloud:
    """The points of one object, in the order stored. Make a changed one with `dataclasses.replace`."""

    points: np.ndarray  # (N, 3) float64; of a mesh, its vertices
    normals: np.ndarray | None = None  # (N, 3)
    colour: np.ndarray | None = None  # (N, 3) in 0..1
    intensity: np.ndarray | None = None  # (N,)
    labels: np.ndarray | None = None  # (N,) int64 or words; -1 and "" are unlabelled
    label_field: str | None = None  # the field that the labels came from, or the suffix of their side file
    fields: Columns = field(default_factory=dict)  # every other per-point field, as stored; declared no-data is NaN
    faces: np.ndarray | None = None  # (F, 3) int64; polygons are split into triangles
    face_labels: np.ndarray | None = None  # (F,)
    _: KW_ONLY
    up: str | None = None  # the axis that points up, where the format fixes it
    axes: Axes = field(default_factory=Axes)  # the units of `points`; replace it too where those change
    no_return: np.ndarray | None = None  # (N,) bool: the rows that are NaN in `points` but stored as 0,0,0
    withheld: np.ndarray | None = None  # (N,) bool, of LAS
    las_classes: np.ndarray | None = None  # (N,) the stock `classification` of LAS
    # The file as it was, for writing it back. `replace` leaves it behind, so it cannot go stale.
    source: Table | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        with naming("the array"):
            points = np.asarray(self.points, np.float64)
            if points.ndim != 2 or points.shape[1] != 3:
                raise ValueError(f"has shape {points.shape}, but points need (N, 3)")
        object.__setattr__(self, "points", points)

    @classmethod
    def from_array(cls, array: np.ndarray, label: str | int | None = None) -> "Cloud":
        """Read an (N, 3 or more) or structured array, as if it came from an .npy file."""
        with naming("the array"):
            return interpret(table_from_array(np.asarray(array)), "the array", label)

    @property
    def stored_points(self) -> np.ndarray:
        """The coordinates as the file has them, with its zeros for no return."""
        if self.no_return is None or len(self.no_return) != len(self.points):
            return self.points
        return np.where(self.no_return[:, None] & np.isnan(self.points), 0, self.points)

    @cached_property
    def lengths(self) -> np.ndarray:
        """`points` in one unit of length on all three axes: degrees and mixed units become metres."""
        return self.axes.lengths(self.points)

    @property
    def unit(self) -> float | None:
        """Metres per unit of `lengths`, where the file declares it."""
        return self.axes.unit

    @cached_property
    def face_normals(self) -> np.ndarray:
        """(F, 3), each as long as its face's area; zero for a face with a corner that is not finite."""
        first, second, third = self.lengths[np.empty((3, 0), int) if self.faces is None else self.faces.T]
        with np.errstate(invalid="ignore", over="ignore"):
            normals = np.cross(second - first, third - first) / 2
        return np.where(np.isfinite(normals).all(axis=1, keepdims=True), normals, 0)

    @property
    def features(self) -> list[str]:
        """What a network can take from it besides coordinates. A mesh has the normals of its faces."""
        present = {"normals": self.normals, "colour": self.colour, "intensity": self.intensity}
        return [name for name, values in present.items() if values is not None or (name == "normals" and self.is_mesh)]

    @property
    def has_las_labels(self) -> bool:
        """Whether its labels are LAS's stock `classification`."""
        return self.las_classes is not None and names.key(self.label_field or "") == "classification"

    @property
    def is_mesh(self) -> bool:
        """Whether there is a surface to sample."""
        return self.faces is not None and bool(self.face_normals.any())


def finite_rows(points: np.ndarray) -> np.ndarray:
    """The positions of the points (N, 3) whose coordinates are all numbers."""
    finite = np.isfinite(points)
    return np.flatnonzero(finite[:, 0] & finite[:, 1] & finite[:, 2])


@np.errstate(invalid="ignore", over="ignore")
def interpret(table: Table, origin: str | Path, label: str | int | None = None) -> Cloud:
    """Give a table's columns their meaning. `label` picks the label field by name, or by position from 1."""
    columns = table.columns
    if not (xyz := names.find_all(names.XYZ, roles.numeric(columns))):
        raise ValueError(f"has no numeric x, y and z among its fields ({', '.join(columns)})")
    if not check_count(len(columns[xyz[0]])):
        raise ValueError("holds no points")

    rest = {name: values for name, values in columns.items() if name not in xyz}
    label_field = _label_field(table, rest, label)
    labels = face_labels = None
    if label_field in rest:
        labels = _labels(rest[label_field], origin)
    elif label_field:
        face_labels = _labels(table.face_columns[label_field], origin)
    if label_field and labels is None and face_labels is None:
        problem = f"the field '{label_field}' cannot be labels, which are whole numbers or words"
        if label is not None:
            raise ValueError(problem)
        warn(origin, problem)
        label_field = None
    rest.pop(label_field or "", None)

    def take(find: Callable[[Columns], list[str]]) -> np.ndarray | None:
        """A feature that is blank throughout is none, and stays among the other fields."""
        numbers = roles.numeric(rest)
        while (chosen := find(numbers)) and all(placeholders.is_blank(numbers[name]) for name in chosen):
            numbers = {name: values for name, values in numbers.items() if name not in chosen}
        return np.stack([rest.pop(name) for name in chosen], axis=1) if chosen else None

    normals = take(roles.find_normals)
    colour = take(roles.find_colour)
    intensity = take(lambda numbers: names.find_all(["intensity"], numbers))
    points = np.stack([columns[name] for name in xyz], axis=1, dtype=np.float64)
    faces, polygon = triangulate(table.polygons, points)
    if (no_return := placeholders.no_returns(points) if faces is None else None) is not None:
        points[no_return] = np.nan
    cloud = Cloud(
        points=points,
        normals=None if normals is None else normals.astype(np.float32),
        colour=None if colour is None else roles.unit_colour(colour),
        intensity=None if intensity is None else intensity[:, 0].astype(np.float64),
        labels=labels,
        label_field=label_field,
        fields=rest,
        faces=faces,
        face_labels=None if face_labels is None or faces is None else face_labels[polygon],
        up=table.up,
        axes=(table.axes or from_names(*xyz)).believable_for(points),
        no_return=no_return,
        withheld=table.withheld,
        las_classes=table.las_classes,
    )
    object.__setattr__(cloud, "source", table)
    return cloud


def _labels(stored: np.ndarray, origin: str | Path) -> np.ndarray | None:
    if (labels := roles.as_labels(stored)) is None and len(rows := roles.spoilt_labels(stored)):
        warn(origin, f"left a gap for a label that is no whole number, first in row {rows[0] + 1} ({stored[rows[0]]})")
        stored = stored.copy()
        stored[rows] = np.nan
        return roles.as_labels(stored)
    return labels


def _label_field(table: Table, candidates: Columns, asked: str | int | None) -> str | None:
    if asked is None:
        if "label" in candidates:  # before `scalar_label`, which may be a stale copy of it
            return "label"
        return names.find("label", candidates) or names.find("label", table.face_columns)
    asked = str(asked)
    known = [*candidates, *table.face_columns]
    if asked in known:
        return asked
    if asked.removeprefix("-").isdecimal() and 0 < abs(number := int(asked)) <= len(table.columns):
        asked = list(table.columns)[number - 1 if number > 0 else number]
    if matches := [name for name in known if name == asked or names.key(name) == names.key(asked)]:
        return asked if asked in matches else matches[0]
    listing = ", ".join(f"{number} {name}" for number, name in enumerate(table.columns, 1))
    raise ValueError(f"cannot take labels from '{asked}'; its columns are {listing}")
