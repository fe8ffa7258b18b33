"""From a cloud and its predictions to a file."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointweave.errors import naming
from pointweave.io import names, roles
from pointweave.io.atomic import atomic_path
from pointweave.io.cloud import Cloud
from pointweave.io.formats import WRITABLE, format_of
from pointweave.io.label_colours import label_colour
from pointweave.io.table import Columns, Lists, Table, named, narrowed


def output_suffix(path: str | Path) -> str:
    """The input's own suffix where that format can hold labels, or else ".ply"."""
    suffix = Path(path).suffix
    return suffix if suffix.lower() in WRITABLE else ".ply"


def write(
    path: str | Path,
    cloud: Cloud,
    labels: np.ndarray | None = None,
    confidence: np.ndarray | None = None,
    *,
    colour: bool = False,
) -> None:
    """Write `cloud` in the format of the suffix, adding the fields `label` and `confidence` and a colour by label.

    A field that would be overwritten is kept, with `original_` before its name.
    """
    path = Path(path)
    with naming(path):
        if path.suffix.lower() not in WRITABLE:
            raise ValueError(f"cannot be written; choose one of {' '.join(sorted(WRITABLE))}")
        if not len(cloud.points):
            raise ValueError("would hold no points")
        file_format = format_of(path)
        table = _table_of(cloud, file_format.__name__)
        added = _added_columns(cloud, labels, confidence, colour)
        displaced = [*added, *(roles.find_colour(roles.numeric(table.columns)) if colour else [])]
        table = replace(
            table,
            columns=_set_aside(table.columns, displaced) | added,
            face_columns=_set_aside(table.face_columns, added.keys() & {"label"}),
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            file_format.write(temporary, table)


def _table_of(cloud: Cloud, format_name: str) -> Table:
    """The table as it was read if it goes back into the same format; otherwise one with the names that all know."""
    source = cloud.source
    if source and source.format_name == format_name:
        return source
    columns = named(names.XYZ, narrowed(cloud.stored_points, np.float32))
    if cloud.normals is not None:
        columns |= named(names.NORMALS, cloud.normals)
    if cloud.colour is not None:
        columns |= named(names.COLOUR, _whole_colour(cloud.colour))
    if cloud.intensity is not None:
        columns["intensity"] = narrowed(cloud.intensity, np.float32)
    label_name = cloud.label_field or "label"
    label_name = label_name if names.find("label", [label_name]) else "label"
    if cloud.labels is not None:
        columns[label_name] = _stored_labels(cloud.labels)
    columns |= _set_aside({name: _plain_words(values) for name, values in cloud.fields.items()}, columns)
    if source and source.polygons and cloud.faces is not None:
        return Table(columns, source.polygons, source.face_columns, axes=cloud.axes)
    face_columns = {} if cloud.face_labels is None else {label_name: _stored_labels(cloud.face_labels)}
    return Table(columns, None if cloud.faces is None else Lists.from_rows(cloud.faces), face_columns, axes=cloud.axes)


def _whole_colour(colour: np.ndarray) -> np.ndarray:
    """Bytes, which all viewers show, unless the colour came with 16 bits."""
    deep = np.rint(colour.astype(np.float64) * 65535)
    is_deep = np.allclose(deep, colour * 65535, rtol=0, atol=0.01) and np.any(deep % 257) and deep.max() > 255
    return deep.astype(np.uint16) if is_deep else np.rint(colour * 255).astype(np.uint8)


def _plain_words(values: np.ndarray) -> np.ndarray:
    """The formats know one kind of text array, and pandas gives others."""
    return np.array(values.tolist(), str) if values.dtype.kind in "OT" else values


def _stored_labels(labels: np.ndarray) -> np.ndarray:
    return _plain_words(labels) if labels.dtype.kind in "UOT" else narrowed(labels, np.int32)


def _added_columns(cloud: Cloud, labels: np.ndarray | None, confidence: np.ndarray | None, colour: bool) -> Columns:
    added = {}
    if labels is not None:
        added["label"] = _stored_labels(np.asarray(labels))
    if confidence is not None:
        # Further digits mean nothing, and would fill text files with noise.
        added["confidence"] = np.asarray(confidence, np.float64).round(6)
    for name, values in added.items():
        if values.shape != (len(cloud.points),):
            raise ValueError(f"has {len(cloud.points):,} points, but the {name} array has shape {values.shape}")
    if colour:
        if (shown := added.get("label", cloud.labels)) is None:
            raise ValueError("cannot be coloured by label without labels")
        values, index = np.unique(shown, return_inverse=True)
        added |= named(names.COLOUR, np.array([label_colour(value) for value in values.tolist()], np.uint8)[index])
    return added


def _set_aside(columns: Columns, wanted: Iterable[str]) -> Columns:
    """Rename the columns that could be mistaken for any of the `wanted` names."""
    clashing = set(map(names.key, wanted))
    renamed: Columns = {}
    for name, values in columns.items():
        if names.key(name) in clashing:
            while name in columns or name in renamed:
                name = f"original_{name}"
        renamed[name] = values
    return renamed
