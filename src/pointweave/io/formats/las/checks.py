"""Claims in a LAS file that laspy and LASzip would act on unchecked."""

import struct
from pathlib import Path
from typing import BinaryIO

import laspy

from pointweave.io.failures import Refusal

_UNCHUNKED, _LAYERED = 1, 3  # kinds of LAZ compression
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # of a compressed chunk, by point format; each extra byte adds one


def check_record_counts(path: Path) -> None:
    """laspy reads as many header records as a file claims, even billions that are not there."""
    with path.open("rb") as file:
        start = file.read(247).ljust(247, b"\0")
    records = struct.unpack_from("<I", start, 100)[0] + (
        struct.unpack_from("<I", start, 243)[0] if start[25] >= 4 else 0
    )
    if start.startswith(b"LASF") and records * 54 > path.stat().st_size:
        raise ValueError(f"is cut short or damaged: its header declares {records:,} records")


def check_chunks(file: BinaryIO, header: laspy.LasHeader, size: int) -> None:
    """The decoder allocates whatever a file's chunks claim, and ends the process if it cannot."""

    def numbers(layout: str, place: int) -> tuple[int, ...]:
        if not 0 <= place <= size - struct.calcsize(layout):
            raise Refusal("is cut short or damaged: its compressed data does not fit in it")
        file.seek(place)
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    compressor = header.vlrs.get("LasZipVlr")[0].record_data[0]
    if compressor == _UNCHUNKED:
        return
    [table] = numbers("<q", header.offset_to_point_data)
    place = header.offset_to_point_data + 8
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
