"""From PLY, in text or either byte order, to a table."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.errors import warn
from pointweave.io import viewers, words
from pointweave.io.formats.ply.header import TYPES, Header, Values
from pointweave.io.limits import check_complete, check_count
from pointweave.io.lines import as_declared, content_lines, decode, parse_lists, parse_records, report_surplus
from pointweave.io.table import Columns, Lists, Table, fields_of, runs

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    size_dtype: np.dtype | None  # set for a list


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]

    @property
    def things(self) -> str:
        return {"vertex": "points", "face": "faces"}.get(self.name, f"rows of '{self.name}'")

    @property
    def has_lists(self) -> bool:
        return any(each.size_dtype is not None for each in self.properties)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype([(each.name, each.dtype) for each in self.properties])


def read(path: Path) -> Table:
    data = path.read_bytes()
    if not re.match(rb"(\xef\xbb\xbf)?\s*ply", data, re.IGNORECASE):
        raise ValueError("is not a PLY file: it does not start with 'ply'")
    if not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r)", data)):
        raise ValueError("is cut short: its header has no end")
    encoding, elements, comments = _parse_header(decode(data[: end.start()]))
    if encoding == "ascii":
        lines = content_lines(decode(data[end.end() :]))
        try:
            values = _read_text(path, lines, elements)
        except ValueError:
            if not (rows := _one_row_a_line(lines, elements)):
                raise
            values = _read_text(path, rows, elements)
    else:
        values = _read_binary(path, data, end.end(), elements)

    notes = [comment.removeprefix("comment ") for comment in comments]
    vertex, face = values.get("vertex", {}), values.get("face", {})
    polygons = _take_corners(face)
    if not polygons and any(element.rows for element in elements if element.name in ("face", "tristrips")):
        warn(path, "skipped its faces, which are not lists of 'vertex_indices'")
    columns = words.decode(viewers.without_scalar_copies(_take_columns(vertex)), notes)
    face_columns = _take_columns(face) if polygons else {}
    face_columns = words.decode(face_columns, [note.removeprefix("face ") for note in notes if note[:5] == "face "])
    kept = [line for line, note in zip(comments, notes, strict=True) if not words.is_note(note.removeprefix("face "))]
    return Table(columns, polygons, face_columns, Header(kept, values))


def _take_corners(face: Values) -> Lists | None:
    for name in ("vertex_indices", "vertex_index"):
        if isinstance(corners := face.get(name), Lists):
            del face[name]
            return corners
    return None


def _take_columns(values: Values) -> Columns:
    columns = {name: column for name, column in values.items() if isinstance(column, np.ndarray)}
    for name in columns:
        del values[name]
    return columns


def _parse_header(text: str) -> tuple[str, list[Element], list[str]]:
    encoding = ""
    comments = []
    elements: list[Element] = []

    def dtype(name: str) -> np.dtype:
        return np.dtype(_BYTE_ORDERS[encoding] + TYPES[name])

    for line in text.strip().splitlines()[1:]:
        try:
            match line.split():
                case ["format", name, _] if name in _BYTE_ORDERS:
                    encoding = name
                case ["element", name, rows] if encoding:
                    elements.append(Element(name, int(rows), []))
                case ["property", "list", size, kind, name] if dtype(size).kind in "iu":
                    elements[-1].properties.append(Property(name, dtype(kind), dtype(size)))
                case ["property", kind, first, *more]:
                    elements[-1].properties.append(Property("_".join([first, *more]), dtype(kind), None))
                case ["comment" | "obj_info", *_]:
                    comments.append(line.strip())
                case [_, *_]:
                    raise ValueError
        except (KeyError, IndexError, ValueError):
            raise ValueError(f"has a header line that is not PLY: {line[:80]!r}") from None
    for element in elements:
        check_count(element.rows, element.things)
    return encoding, [element for element in elements if element.properties], comments


def _read_text(path: Path, lines: list[str], elements: list[Element]) -> dict[str, Values]:
    values: dict[str, Values] = {}
    start = 0
    for element in elements:
        rows = lines[start : start + element.rows]
        start += element.rows
        check_complete(element.rows, len(rows), element.things)
        if element.has_lists:
            values[element.name] = _split_rows(parse_lists(rows, element.things), element) if rows else {}
        else:
            values[element.name] = dict(parse_records(rows, element.dtype, element.rows, element.things))
    report_surplus(path, lines[start:])
    return values


def _one_row_a_line(lines: list[str], elements: list[Element]) -> list[str] | None:
    """PLY lets a line break fall between any two values. None unless they add up to just what is declared."""
    cells = " ".join(lines).split()
    rows = []
    end = 0
    for element in elements:
        for _ in range(element.rows):
            start = end
            for each in element.properties:
                if end >= len(cells) or (each.size_dtype and not cells[end].isdecimal()):
                    return None
                end += 1 + (int(cells[end]) if each.size_dtype else 0)
            rows.append(" ".join(cells[start:end]))
    return rows if end == len(cells) else None


def _split_rows(rows: Lists, element: Element) -> Values:
    """Take each property in turn from the front of all the rows at once."""
    at = rows.starts
    ends = np.cumsum(rows.sizes)
    mismatch = ValueError(f"has {element.things} that do not match its header")

    def take(sizes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        nonlocal at
        if not np.all((sizes >= 0) & (at + sizes <= ends)):
            raise mismatch
        start = at
        at = at + sizes.astype(np.int64)
        return as_declared(rows.values[runs(start, at - start)], dtype)

    values: Values = {}
    for name, dtype, size_dtype in element.properties:
        if size_dtype is None:
            values[name] = take(np.ones_like(at), dtype)
        else:
            sizes = take(np.ones_like(at), np.dtype(np.int64))
            items = take(sizes, dtype)
            values[name] = Lists(sizes.astype(np.int64), items)
    if np.any(at != ends):
        raise mismatch
    return values


def _read_binary(path: Path, data: bytes, offset: int, elements: list[Element]) -> dict[str, Values]:
    values: dict[str, Values] = {}
    for element in elements:
        if element.has_lists:
            values[element.name], offset = _read_lists(data, offset, element)
        else:
            dtype = element.dtype
            check_complete(element.rows, (len(data) - offset) // dtype.itemsize, element.things)
            values[element.name] = dict(fields_of(np.frombuffer(data, dtype, element.rows, offset)))
            offset += element.rows * dtype.itemsize
    report_surplus(path, data[offset:])
    return values


def _read_lists(data: bytes, offset: int, element: Element) -> tuple[Values, int]:
    def gather(at: np.ndarray, dtype: np.dtype) -> np.ndarray:
        at_every_byte: np.ndarray = np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, strides=(1,))
        return at_every_byte[at]

    def split(starts: np.ndarray) -> Values | None:
        """The rows that begin at `starts[:-1]`, provided that each ends where the next begins."""
        values: Values = {}
        at, ends = starts[:-1], starts[1:]
        for name, dtype, size_dtype in element.properties:
            leading = size_dtype or dtype
            if np.any(at + leading.itemsize > ends):
                return None
            values[name] = first = gather(at, leading)
            at = at + leading.itemsize
            if size_dtype:
                sizes = first.astype(np.int64)
                if np.any((sizes < 0) | (sizes > (ends - at) // dtype.itemsize)):
                    return None
                places = np.repeat(at, sizes) + runs(np.zeros_like(at), sizes) * dtype.itemsize
                values[name] = Lists(sizes, gather(places, dtype))
                at = at + sizes * dtype.itemsize
        return values if np.array_equal(at, ends) else None

    if not element.rows:
        return {}, offset
    # Nearly always every row is as long as the first, which spares walking through them one by one.
    length = _row_starts(data, offset, element, 1)[1] - offset
    end = offset + length * element.rows
    if end <= len(data) and (values := split(np.arange(offset, end + 1, length))):
        return values, end
    starts = _row_starts(data, offset, element, element.rows)
    if not (values := split(np.array(starts))):
        raise ValueError(f"has {element.things} that do not match its header")
    return values, starts[-1]


def _row_starts(data: bytes, offset: int, element: Element, rows: int) -> list[int]:
    steps = [(size.itemsize, size.str[0] == ">", dtype.itemsize) if size else (0, False, dtype.itemsize)
             for _, dtype, size in element.properties]  # fmt: skip
    starts = [offset]
    for row in range(rows):
        for width, is_big, item in steps:
            size = int.from_bytes(data[offset : offset + width], "big" if is_big else "little") if width else 1
            offset += width + size * item
        if offset > len(data):
            check_complete(element.rows, row, element.things)
        starts.append(offset)
    return starts
