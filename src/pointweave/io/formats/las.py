"""LAS and LAZ, through laspy. Labels go into an extra dimension, since `classification` holds as few as 32 values."""

import copy
import struct
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from pointweave.io import names, words
from pointweave.io.failures import Refusal, parsing_as
from pointweave.io.limits import check_complete, check_count
from pointweave.io.table import Columns, Table, fits, flattened, narrowed

_WORDS_RECORD = "pointweave"
_LONGEST_RECORD = 65535
_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
# lazrs returns wrong points from damaged data, where LASzip objects. LASzip also reads every version.
_CODEC = laspy.LazBackend.Laszip
_UNCHUNKED, _LAYERED = 1, 3  # kinds of LAZ compression
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # of a compressed chunk, by point format; each extra byte adds one


def read(path: Path) -> Table:
    _check_record_counts(path)
    with path.open("rb") as file:
        with parsing_as("a LAS file"):
            reader = laspy.LasReader(file, laz_backend=_CODEC)
        header = reader.header
        count = check_count(header.point_count)
        if header.are_points_compressed:
            with path.open("rb") as again, parsing_as("a LAS file"):
                _check_chunks(again, header, path.stat().st_size)
        else:
            check_complete(count, max(path.stat().st_size - header.offset_to_point_data, 0) // header.point_format.size)
        with parsing_as("a LAS file"):
            # In chunks, so that a false count fails before it is allocated.
            chunks = [chunk.array for chunk in reader.chunk_iterator(1_000_000)]
    if not chunks:
        raise ValueError("holds no points")
    # Joined as bytes: NumPy copies records one field at a time.
    records = np.concatenate([chunk.view(np.uint8) for chunk in chunks]).view(chunks[0].dtype)
    check_complete(count, len(records))
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))

    # Extra dimensions come first, so that one called "Intensity" counts for more than the stock field.
    fields = [*names.XYZ, *las.point_format.extra_dimension_names, *list(las.point_format.standard_dimension_names)[3:]]
    columns = {name: np.asarray(las[name]) for name in fields}
    text = b"".join(record.record_data for record in header.vlrs if record.user_id == _WORDS_RECORD)
    return Table(words.decode(columns, text.decode("latin-1").splitlines()), header=las)


def _check_record_counts(path: Path) -> None:
    """laspy reads as many header records as a file claims, even billions that are not there."""
    with path.open("rb") as file:
        start = file.read(247).ljust(247, b"\0")
    records = struct.unpack_from("<I", start, 100)[0] + (
        struct.unpack_from("<I", start, 243)[0] if start[25] >= 4 else 0
    )
    if start.startswith(b"LASF") and records * 54 > path.stat().st_size:
        raise ValueError(f"is cut short or damaged: its header declares {records:,} records")


def _check_chunks(file: BinaryIO, header: laspy.LasHeader, size: int) -> None:
    """The decoder allocates whatever a file's chunks claim, and ends the process if it cannot."""

    def numbers(layout: str, place: int) -> tuple[int, ...]:
        if not 0 <= place <= size - struct.calcsize(layout):
            raise Refusal("is cut short or damaged: its compressed data does not fit in it")
        file.seek(place)
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    compressor = header.vlrs.get("LasZipVlr")[0].record_data[0]
    if compressor == _UNCHUNKED:
        return
    [table], place = numbers("<q", header.offset_to_point_data), header.offset_to_point_data + 8
    if table == -1:  # written as a stream
        [table] = numbers("<q", size - 8)
    if (chunks := numbers("<II", table)[1]) > min(header.point_count + 1, size):
        raise Refusal(f"is damaged: it declares {chunks:,} chunks of compressed data")
    if compressor == _LAYERED:
        layout = f"<{1 + _LAYERS[header.point_format.id] + header.point_format.num_extra_bytes}I"
        while place < table:  # a chunk is one raw point, a count, the sizes of its layers, and the layers
            place += header.point_format.size
            place += struct.calcsize(layout) + sum(numbers(layout, place)[1:])
        if place > table:
            raise Refusal("is damaged: a chunk of its compressed data is longer than the room for it")


def write(path: Path, table: Table) -> None:
    # laspy cannot write a name with a colon, as in the extensions of E57.
    columns, notes = words.encode({name.replace(":", "_"): values for name, values in table.columns.items()})
    points = np.stack([columns.pop(name) for name in names.XYZ], axis=1, dtype=np.float64)
    source = table.header or _placed(points)
    if table.header is None:
        columns = flattened(columns)
    for name in names.COLOUR:
        if name in columns and columns[name].dtype == np.uint8:
            columns[name] = columns[name].astype(np.uint16) * 257

    header = _header_for(source, columns, notes)
    stock = set(header.point_format.standard_dimension_names)
    unchanged = [
        name
        for name in source.point_format.dimension_names
        if name in columns and np.array_equal(source[name], columns[name], equal_nan=True)
    ]
    header.remove_extra_dims([name for name in header.point_format.extra_dimension_names if name not in unchanged])
    changed: Columns = {}
    extras: Columns = {}
    for name, values in columns.items():
        if name in unchanged:
            continue
        if name in stock - {"X", "Y", "Z"} and _has_room(header.point_format.dimension_by_name(name), values):
            changed[name] = values
        else:
            extra = f"scalar_{name}" if name in stock else name
            if len(extra.encode()) > 32:
                raise ValueError(f"LAS cannot hold a field name as long as '{name}'; write another format")
            extras[extra] = values if values.dtype.kind in "iu" else narrowed(values, np.float32, np.float64)
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, np.dtype((values.dtype.name, values.shape[1:])))
            for name, values in extras.items()
        ]
    )

    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(len(points), header.point_format))
    for name in las.points.array.dtype.names:
        if name in source.points.array.dtype.names and name not in extras:
            las.points.array[name] = source.points.array[name]
    for name, values in changed.items():
        las[name] = values.astype(np.asarray(las[name]).dtype)
    for name, values in extras.items():
        las.points.array[name] = values
    _save(path, las)


def _save(path: Path, las: laspy.LasData) -> None:
    is_compressed = path.suffix.lower() == ".laz"
    # Headers should be ASCII, but real ones name their software and survey in any encoding.
    options = {"do_compress": is_compressed, "laz_backend": _CODEC, "encoding_errors": "ignore"}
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


def _placed(points: np.ndarray) -> laspy.LasData:
    """A new file of bare points, on the finest decimal grid that LAS's 32-bit integers allow."""
    if not np.isfinite(points).all():
        raise ValueError("LAS cannot hold points that are not finite; write another format")
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True  # this point format requires it, even with no coordinate system
    low, high = points.min(axis=0), points.max(axis=0)
    scale = 10.0 ** np.ceil(np.log10((np.max(high - low) or 1) / 2e9))
    header.scales = np.full(3, scale)
    header.offsets = np.round((low + high) / 2 / (scale * 1e8)) * (scale * 1e8)
    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(len(points), header.point_format))
    las.X, las.Y, las.Z = np.rint((points - header.offsets) / scale).astype(np.int32).T
    las.return_number = las.number_of_returns = np.ones(len(points), np.uint8)
    return las


def _header_for(source: laspy.LasData, columns: Columns, notes: list[str]) -> laspy.LasHeader:
    header = copy.deepcopy(source.header)
    # COPC's index would no longer match the file.
    header.vlrs[:] = [record for record in header.vlrs if record.user_id not in ("copc", _WORDS_RECORD)]
    header.evlrs = VLRList(record for record in header.evlrs or [] if record.user_id != "copc")
    text = "\n".join(notes).encode()
    for start in range(0, len(text), _LONGEST_RECORD):
        header.vlrs.append(laspy.VLR(_WORDS_RECORD, 1, "The words behind ids", text[start : start + _LONGEST_RECORD]))
    format_id = header.point_format.id
    point_format = laspy.PointFormat(_WITH_COLOUR.get(format_id, format_id) if "red" in columns else format_id)
    point_format.dimensions.extend(header.point_format.extra_dimensions)
    oldest = laspy.point.dims.preferred_file_version_for_point_format(point_format.id)
    version = min(max(header.version, laspy.header.Version.from_str(oldest)), laspy.header.Version(1, 5))
    header.set_version_and_point_format(version, point_format)
    return header
