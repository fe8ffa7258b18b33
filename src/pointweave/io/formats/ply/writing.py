"""From a table to little-endian binary PLY, with all the elements that it came with."""

from pathlib import Path

import numpy as np

from pointweave.io import viewers, words
from pointweave.io.formats.ply.header import TYPE_NAMES, Header, Values
from pointweave.io.names import without_blanks, without_colons
from pointweave.io.table import Lists, Table, as_records, flattened, narrowed, runs


def write(path: Path, table: Table) -> None:
    header = table.header if isinstance(table.header, Header) else Header()
    vertex, notes = words.encode(without_blanks(flattened(viewers.with_narrow_types(without_colons(table.columns)))))
    face, face_notes = words.encode(without_blanks(table.face_columns))
    elements: dict[str, Values] = {"vertex": {**viewers.with_scalar_copies(vertex)}}
    if table.polygons:
        corners = Lists(table.polygons.sizes, table.polygons.values.astype(np.int32))
        elements["face"] = {"vertex_indices": corners, **face}
    for name, values in header.elements.items():
        elements[name] = elements.get(name, {}) | values

    lines = ["ply", "format binary_little_endian 1.0", *header.comments]
    lines += [f"comment {note}" for note in notes] + [f"comment face {note}" for note in face_notes]
    bodies = []
    for name, values in elements.items():
        if values:
            declarations, body = _packed(name, values)
            lines += declarations
            bodies.append(body)
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        file.writelines(body.view(np.uint8).data for body in bodies)


def _storable(name: str, values: np.ndarray) -> np.ndarray:
    """PLY has no 64-bit integers, half floats or booleans."""
    if values.dtype.str[1:] in TYPE_NAMES:
        return values
    if values.dtype.kind in "iu" and max(-int(values.min()), int(values.max())) > 2**53:
        raise ValueError(f"PLY cannot hold the 64-bit numbers of the field '{name}'; write .csv or .npy")
    return narrowed(values, *([] if values.dtype.kind == "f" else [np.int32]), np.float32, np.float64)


def _packed(element: str, values: Values) -> tuple[list[str], np.ndarray]:
    """An element's header lines and its bytes."""
    lines = []
    parts: list[np.ndarray | Lists] = []
    for name, column in values.items():
        if isinstance(column, Lists):
            sizes = narrowed(column.sizes, np.uint8, np.int32)
            items = _storable(name, column.values)
            parts += [sizes, Lists(column.sizes, items)]
            lines.append(f"property list {TYPE_NAMES[sizes.dtype.str[1:]]} {TYPE_NAMES[items.dtype.str[1:]]} {name}")
        else:
            parts.append(items := _storable(name, column))
            lines.append(f"property {TYPE_NAMES[items.dtype.str[1:]]} {name}")
    return [f"element {element} {len(parts[0])}", *lines], _interleaved(parts)


def _interleaved(parts: list[np.ndarray | Lists]) -> np.ndarray:
    if all(isinstance(part, np.ndarray) or np.ptp(part.sizes) == 0 for part in parts):
        even = [
            part.values.reshape(len(part.sizes), part.sizes[0]) if isinstance(part, Lists) else part for part in parts
        ]
        return as_records({str(index): part for index, part in enumerate(even)})
    lists = [part if isinstance(part, Lists) else Lists.from_rows(part[:, None]) for part in parts]
    widths = np.stack([part.sizes * part.values.itemsize for part in lists], axis=1)
    starts = (np.cumsum(widths) - widths.ravel()).reshape(widths.shape)
    body = np.empty(widths.sum(), np.uint8)
    for part, start, width in zip(lists, starts.T, widths.T, strict=True):
        body[runs(start, width)] = as_records({"value": part.values}).view(np.uint8)
    return body
