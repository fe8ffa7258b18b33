"""The Point Cloud Library's PCD: text, binary or compressed. Written as binary."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.io import names, viewers, words
from pointweave.io.failures import parsing_as
from pointweave.io.limits import check_complete, check_count, check_size
from pointweave.io.lines import content_lines, decode, parse_records, report_surplus
from pointweave.io.table import Columns, Table, as_records, fields_of, named, narrowed

_KINDS = {"F": "f", "I": "i", "U": "u"}
# PDAL writes capitals, which Open3D does not know.
_USUAL_NAMES = {"X": "x", "Y": "y", "Z": "z", "nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}
_PACKED_ORDER = ("blue", "green", "red", "alpha")
_MOST_EXPANSION = 88  # LZF's longest match is 264 bytes, and takes 3 to store


class Header(NamedTuple):
    height: int = 1  # the rows of an organised cloud, such as a depth image
    viewpoint: str = "0 0 0 1 0 0 0"


def read(path: Path) -> Table:
    data = path.read_bytes()
    if not (end := re.search(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(\r\n|\n|\r)", data, re.IGNORECASE)):
        raise ValueError("is cut short or is not a PCD file: its header has no DATA line")
    lines = decode(data[: end.start()]).splitlines()
    dtype, count, header = _parse_header(lines)
    body = data[end.end() :]
    match end[1].lower():
        case b"ascii":
            rows = content_lines(decode(body))
            columns = parse_records(rows, dtype, count, "points")
            report_surplus(path, rows[count:])
        case b"binary":
            check_complete(count, len(body) // dtype.itemsize)
            columns = fields_of(np.frombuffer(body, dtype, count))
            report_surplus(path, body[count * dtype.itemsize :])
        case b"binary_compressed":
            columns = _decompressed(body, dtype, count)
        case other:
            raise ValueError(f"has an unknown kind of data, {other.decode()!r}")
    columns = _unpacked(
        {name: values for name, values in columns.items() if not re.fullmatch(r"_(_\d+)?", name)}, dtype
    )
    return Table(words.decode(columns, [line.removeprefix("# ") for line in lines]), header=header)


def _parse_header(lines: list[str]) -> tuple[np.dtype, int, Header]:
    entries = {cells[0].upper(): cells[1:] for cells in map(str.split, lines) if cells}
    try:
        fields = names.distinct(entries["FIELDS"])
        repeats = map(int, entries.get("COUNT", ["1"] * len(fields)))
        layout = zip(fields, entries["TYPE"], entries["SIZE"], repeats, strict=True)
        dtype = np.dtype(
            [(name, f"<{_KINDS[kind.upper()]}{int(size)}", (n,) * (n != 1)) for name, kind, size, n in layout if n]
        )
        height = int(entries.get("HEIGHT", ["1"])[0])
        count = int(entries["POINTS"][0]) if "POINTS" in entries else int(entries["WIDTH"][0]) * height
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            "has a damaged header: FIELDS, SIZE, TYPE, COUNT and POINTS are missing or disagree"
        ) from error
    if not dtype.names:
        raise ValueError("has a damaged header: it names no fields")
    check_size(check_count(count) * dtype.itemsize)
    viewpoint = " ".join(entries.get("VIEWPOINT", [Header().viewpoint]))
    return dtype, count, Header(height if height > 0 and count % height == 0 else 1, viewpoint)


def _decompressed(body: bytes, dtype: np.dtype, count: int) -> Columns:
    import lzf

    check_complete(8, len(body), "bytes")
    packed_size, size = struct.unpack_from("<II", body)
    check_complete(packed_size, len(body) - 8, "bytes")
    if size != count * dtype.itemsize:  # PCL leaves its padding out of compressed data
        dtype = np.dtype([(name, dtype[name]) for name in dtype.names or () if not name.startswith("_")])
    if not 0 < size == count * dtype.itemsize <= packed_size * _MOST_EXPANSION:
        raise ValueError(f"declares {count:,} points, which its compressed data does not hold")
    with parsing_as("a compressed PCD file"):
        data = lzf.decompress(body[8 : 8 + packed_size], size) or b""
    check_complete(size, len(data), "bytes")
    # Each field is stored whole, one after another.
    return {
        name: np.frombuffer(data, kind, count, offset * count)
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    }


def _unpacked(columns: Columns, declared: np.dtype) -> Columns:
    """PCL packs colour into the four bytes of one number, which it often calls a float."""
    unpacked: Columns = {}
    for name, values in columns.items():
        if name.lower() in ("rgb", "rgba") and declared[name].itemsize == 4 and values.ndim == 1:
            with np.errstate(invalid="ignore", over="ignore"):
                channels = values.astype(declared[name]).view(np.uint8).reshape(-1, 4)
            by_name = named(_PACKED_ORDER, channels)
            unpacked |= {channel: by_name[channel] for channel in (*names.COLOUR, "alpha")[: len(name)]}
        else:
            unpacked[name] = values
    return unpacked


def _packed(columns: Columns) -> Columns:
    is_byte = {name for name in _PACKED_ORDER if name in columns and columns[name].dtype == np.uint8}
    if not is_byte.issuperset(names.COLOUR):
        return columns
    channels = [columns[name] if name in is_byte else np.zeros_like(columns["red"]) for name in _PACKED_ORDER]
    name, dtype = ("rgba", "<u4") if "alpha" in is_byte else ("rgb", "<f4")
    packed = np.stack(channels, axis=1).view(dtype)[:, 0]
    return {other: values for other, values in columns.items() if other not in is_byte} | {name: packed}


def write(path: Path, table: Table) -> None:
    header = table.header or Header()
    columns = viewers.with_narrow_types(names.without_colons(table.columns))
    usual = {old: new for old, new in _USUAL_NAMES.items() if new not in columns}
    columns = _packed({usual.get(name, name): values for name, values in columns.items()})
    columns, notes = words.encode(names.without_blanks(columns))
    for name, values in columns.items():
        if values.dtype.kind == "b" or values.dtype == np.float16:
            columns[name] = values.astype(np.float32)
    if "label" in columns and columns["label"].dtype.kind == "i":
        columns["label"] = narrowed(columns["label"], np.uint32)  # the only type that PCL's labelled points accept
    count = len(next(iter(columns.values())))
    entries: dict[str, list] = {
        "VERSION": [0.7],
        "FIELDS": list(columns),
        "SIZE": [values.itemsize for values in columns.values()],
        "TYPE": [values.dtype.kind.upper() for values in columns.values()],
        "COUNT": [values[0].size for values in columns.values()],
        "WIDTH": [count // header.height],
        "HEIGHT": [header.height],
        "VIEWPOINT": [header.viewpoint],
        "POINTS": [count],
        "DATA": ["binary"],
    }
    lines = ["# .PCD v0.7", *(f"# {note}" for note in notes)]
    lines += [" ".join(map(str, [key, *values])) for key, values in entries.items()]
    with path.open("wb") as file:
        file.write("\n".join([*lines, ""]).encode())
        as_records(columns).tofile(file)
