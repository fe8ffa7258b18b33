"""Labels go into an extra dimension, since `classification` holds as few as 32 values."""

import copy
import re
from pathlib import Path

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from pointweave.io import names, words
from pointweave.io.formats.las.extras import declare_no_ranges, values_of
from pointweave.io.formats.las.reading import OUR_RECORDS, WORDS_RECORD
from pointweave.io.formats.las.records import CODEC
from pointweave.io.table import Columns, Table, fits, flattened, narrowed

_LONGEST_RECORD = 65535
_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}


def write(path: Path, table: Table) -> None:
    columns, notes = words.encode(names.without_colons(table.columns))
    points = np.stack([columns.pop(name) for name in names.XYZ], axis=1, dtype=np.float64)
    source = table.header or _placed(points, in_degrees=bool(table.axes and table.axes.degrees))
    if table.header is None:
        columns = flattened(columns)
    for name in names.COLOUR:
        if name in columns and columns[name].dtype == np.uint8:
            columns[name] = columns[name].astype(np.uint16) * 257

    header = _header_for(source, columns, notes)
    stock = set(header.point_format.standard_dimension_names)
    origins = _origins(source, columns)
    header.remove_extra_dims(list(header.point_format.extra_dimension_names))
    header.point_format.dimensions.extend(
        source.point_format.dimension_by_name(old)._replace(name=_checked(name))
        for name, old in origins.items()
        if old not in stock
    )
    changed: Columns = {}
    extras: Columns = {}
    for name, values in columns.items():
        if name in origins:
            continue
        if name in stock - {"X", "Y", "Z"} and _has_room(header.point_format.dimension_by_name(name), values):
            changed[name] = values
        else:
            extra = _checked(f"scalar_{name}" if name in stock else name)
            extras[extra] = values if values.dtype.kind in "iu" else narrowed(values, np.float32, np.float64)
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, np.dtype((values.dtype.name, values.shape[1:])))
            for name, values in extras.items()
        ]
    )
    declare_no_ranges(header)

    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(len(points), header.point_format))
    for name in las.points.array.dtype.names:
        if (old := origins.get(name, name)) in source.points.array.dtype.names and name not in extras:
            las.points.array[name] = source.points.array[old]
    for name, values in changed.items():
        las[name] = values.astype(np.asarray(las[name]).dtype)
    for name, values in extras.items():
        las.points.array[name] = values
    _save(path, las)


def _origins(source: laspy.LasData, columns: Columns) -> dict[str, str]:
    """The dimension that each unchanged column came from. One that was set aside keeps its scale and no-data value."""
    origins = {}
    extra = set(source.point_format.extra_dimension_names)
    for old in source.point_format.dimension_names:
        for name in columns:
            may_be = name == old or (old in extra and re.fullmatch(f"(original_)+{re.escape(old)}", name))
            if may_be and name not in origins and np.array_equal(values_of(source, old), columns[name], equal_nan=True):
                origins[name] = old
                break
    return origins


def _checked(name: str) -> str:
    if len(name.encode()) > 32:
        raise ValueError(f"LAS cannot hold a field name as long as '{name}'; write another format")
    return name


def _save(path: Path, las: laspy.LasData) -> None:
    is_compressed = path.suffix.lower() == ".laz"
    # Headers should be ASCII, but real ones name their software and survey in any encoding.
    options = {"do_compress": is_compressed, "laz_backend": CODEC, "encoding_errors": "ignore"}
    try:
        with laspy.open(path, "w", header=las.header, **options) as writer:
            writer.write_points(las.points)
            if las.header.version.minor >= 4 and las.header.evlrs:
                writer.write_evlrs(las.header.evlrs)
    except laspy.LaspyException as error:
        raise ValueError(f"cannot be written as LAS ({error})") from error


def _has_room(dimension: laspy.DimensionInfo, values: np.ndarray) -> bool:
    is_whole = dimension.kind == laspy.DimensionKind.FloatingPoint or fits(values, np.int64)
    return is_whole and dimension.min <= values.min() and values.max() <= dimension.max


def _placed(points: np.ndarray, *, in_degrees: bool) -> laspy.LasData:
    """A new file of bare points, on the finest decimal grid that LAS's 32-bit integers allow."""
    if not np.isfinite(points).all():
        raise ValueError("LAS cannot hold points that are not finite; write another format")
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True  # this point format requires it, even with no coordinate system
    low = points.min(axis=0)
    high = points.max(axis=0)
    spans = np.full(3, np.max(high - low) or 1)
    if in_degrees:  # a step that suits the heights would be far too coarse
        spans[:2] = max(*(high - low)[:2], 1e-3)
    header.scales = scale = 10.0 ** np.ceil(np.log10(spans / 2e9))
    header.offsets = np.round((low + high) / 2 / (scale * 1e8)) * (scale * 1e8)
    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(len(points), header.point_format))
    las.X, las.Y, las.Z = np.rint((points - header.offsets) / scale).astype(np.int32).T
    las.return_number = las.number_of_returns = np.ones(len(points), np.uint8)
    return las


def copy_of_header(source: laspy.LasHeader) -> laspy.LasHeader:
    """Less COPC's index, which would no longer match the file."""
    header = copy.deepcopy(source)
    header.vlrs[:] = [record for record in header.vlrs if record.user_id != "copc"]
    header.evlrs = VLRList(record for record in header.evlrs or [] if record.user_id != "copc")
    return header


def version_for(header: laspy.LasHeader, point_format: laspy.PointFormat) -> laspy.header.Version:
    """The header's own, if that has the point format and laspy can write it."""
    oldest = laspy.point.dims.preferred_file_version_for_point_format(point_format.id)
    return min(max(header.version, laspy.header.Version.from_str(oldest)), laspy.header.Version(1, 5))


def _header_for(source: laspy.LasData, columns: Columns, notes: list[str]) -> laspy.LasHeader:
    header = copy_of_header(source.header)
    header.vlrs[:] = [record for record in header.vlrs if record.user_id != OUR_RECORDS]
    text = "\n".join(notes).encode()
    for start in range(0, len(text), _LONGEST_RECORD):
        header.vlrs.append(laspy.VLR(*WORDS_RECORD, "The words behind ids", text[start : start + _LONGEST_RECORD]))
    format_id = header.point_format.id
    point_format = laspy.PointFormat(_WITH_COLOUR.get(format_id, format_id) if "red" in columns else format_id)
    point_format.dimensions.extend(header.point_format.extra_dimensions)
    header.set_version_and_point_format(version_for(header, point_format), point_format)
    return header
