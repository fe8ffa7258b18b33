"""The objects inside one cloud, which a field of ids tells apart."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from pointweave.errors import PointweaveError, naming
from pointweave.io import names, roles
from pointweave.io.cloud import Cloud
from pointweave.io.table import Columns

_MOST_OBJECTS = 1_000_000


class Instance(NamedTuple):
    id: int | str
    rows: np.ndarray  # Of the whole cloud.
    cloud: Cloud


@dataclass(frozen=True)
class By:
    field: str | int  # Its name, or its column's number.
    no_object: str | int | None = None  # An id that stands for none, as -1 and declared no-data values always do.

    @classmethod
    def asked(cls, field: str | int | None, no_object: str | int | None, classes: object = None) -> "By | None":
        if field is None and (no_object is not None or classes):
            raise PointweaveError(f"{'--classes' if classes else '--no-object'} needs --by, the field that has the ids")
        return None if field is None else cls(field, no_object)

    def name_in(self, cloud: Cloud) -> str:
        asked, known = str(self.field), list(_columns_of(cloud))
        if asked not in known and cloud.source and asked.isdecimal() and 0 < int(asked) <= len(cloud.source.columns):
            asked = list(cloud.source.columns)[int(asked) - 1]
        if not (matches := [name for name in known if names.key(name) == names.key(asked)]):
            raise ValueError(f"has no field '{asked}' for --by; its fields are {', '.join(known) or 'only x, y and z'}")
        return asked if asked in matches else matches[0]

    def split(self, cloud: Cloud, origin: object) -> Iterator[Instance]:
        """In the order of their ids. Their `labels` are never the ids themselves."""
        with naming(origin):
            if cloud.is_mesh:
                raise ValueError("is a mesh, and --by is for point clouds")
            name = self.name_in(cloud)
            if (ids := roles.as_labels(_columns_of(cloud)[name])) is None:
                raise ValueError(f"the field '{name}' cannot be ids, which are whole numbers or words")
            distinct, places, sizes = np.unique(ids, return_inverse=True, return_counts=True)
            if len(distinct) > _MOST_OBJECTS:
                raise ValueError(f"has {len(distinct):,} ids in '{name}', and the limit is {_MOST_OBJECTS:,}")
        if name == cloud.label_field:
            other = names.find("label", cloud.fields)
            cloud = replace(cloud, labels=roles.as_labels(cloud.fields[other]) if other else None, label_field=other)
        none = {"-1", "", str(self.no_object).strip().casefold() if self.no_object is not None else ""}
        for id_, rows in zip(distinct.tolist(), np.split(places.argsort(stable=True), sizes.cumsum()), strict=False):
            if str(id_).casefold() not in none:
                yield Instance(id_, rows, _rows_of(cloud, rows))


def _columns_of(cloud: Cloud) -> Columns:
    return cloud.fields | ({} if cloud.labels is None else {cloud.label_field or "label": cloud.labels})


def _rows_of(cloud: Cloud, rows: np.ndarray) -> Cloud:
    """Without its other fields, which no model of objects looks at. `take` would copy a strided array whole."""
    arrays = {one.name: values for one in fields(cloud) if isinstance(values := getattr(cloud, one.name), np.ndarray)}
    kept: dict[str, Any] = {name: values[rows] for name, values in arrays.items() if not name.startswith("face")}
    return replace(cloud, **kept, fields={}, faces=None, face_labels=None)
