"""Writing a LAS file again with new classes, a chunk at a time. Every other byte of every point stays as it was."""

import hashlib
from collections.abc import Iterable
from io import RawIOBase
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import laspy
import numpy as np

from pointweave.config.terms import FORMER_CLASSES
from pointweave.io.formats.las.extras import declare_no_ranges
from pointweave.io.formats.las.reading import ANSWERS_RECORD
from pointweave.io.formats.las.records import opened
from pointweave.io.formats.las.writing import copy_of_header, version_for

CONFIDENCE = "confidence"
_CONFIDENCE_STEPS = 250  # In one byte. As a float it would add half to the size of a LAZ file.
_DIGEST_BYTES = 32


class Classified(NamedTuple):
    records: np.ndarray  # (n, bytes of a record), as they were read
    classes: np.ndarray
    confidence: np.ndarray


class Provenance(NamedTuple):
    """What a classified file says of itself."""

    job: bytes  # A digest of the input, the model and the options.
    classes: bytes  # A digest of the classes as they were written, which no longer fits once they are corrected.


def classes_of(records: np.ndarray, header: laspy.LasHeader) -> np.ndarray:
    return np.asarray(_as_points(records, header)["classification"])


def largest_class(header: laspy.LasHeader) -> int:
    return int(header.point_format.dimension_by_name("classification").max)


def provenance_of(path: Path) -> Provenance | None:
    with opened(path) as reader:
        found = [one.record_data for one in reader.header.vlrs if (one.user_id, one.record_id) == ANSWERS_RECORD]
    return Provenance(found[0][:_DIGEST_BYTES], found[0][_DIGEST_BYTES:]) if found else None


def write_classified(path: Path, source: laspy.LasHeader, chunks: Iterable[Classified], job: bytes | None) -> None:
    """With no `job`, the classes are not marked as a model's."""
    header = _with_answers(source)
    if job:
        header.vlrs.append(laspy.VLR(*ANSWERS_RECORD, "What classified the points", bytes(2 * _DIGEST_BYTES)))
    digest = hashlib.sha256()
    options = {"do_compress": path.suffix.lower() == ".laz", "laz_backend": laspy.LazBackend.LazrsParallel}
    with (
        path.open("wb") as file,
        _Telling(file) as told,
        laspy.open(told, "w", header=header, encoding_errors="ignore", closefd=False, **options) as writer,
    ):
        for records, classes, confidence in chunks:
            longer = np.empty((len(records), header.point_format.size), np.uint8)
            longer[:, :-2] = records
            longer[:, -2] = classes_of(records, source)
            longer[:, -1] = np.rint(confidence * _CONFIDENCE_STEPS)
            points = _as_points(longer, header)
            points["classification"] = classes = classes.astype(np.uint8)
            digest.update(classes)
            writer.write_points(points)
        if header.version.minor >= 4 and header.evlrs:
            writer.write_evlrs(header.evlrs)
        if job:  # The header is written once more at the end.
            [record] = writer.header.vlrs.get_by_id(ANSWERS_RECORD[0], [ANSWERS_RECORD[1]])
            record.record_data = job + digest.digest()


class _Telling(RawIOBase):
    """A file that raises its first error again on leaving, as lazrs would report a full disk without its cause."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: OSError | None = None

    def __exit__(self, *error: object) -> None:
        if self._error:
            raise self._error

    def write(self, data: Any) -> int:
        try:
            written = self._file.write(data)
            self._file.flush()
        except OSError as error:
            self._error = self._error or error
            raise
        return written

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def seekable(self) -> bool:
        return True


def _as_points(records: np.ndarray, header: laspy.LasHeader) -> laspy.PackedPointRecord:
    return laspy.PackedPointRecord(records.reshape(-1).view(header.point_format.dtype()), header.point_format)


def _with_answers(source: laspy.LasHeader) -> laspy.LasHeader:
    """Earlier answers stay, with `original_` before their names."""
    header = copy_of_header(source)
    header.vlrs[:] = [record for record in header.vlrs if (record.user_id, record.record_id) != ANSWERS_RECORD]
    taken = {*header.point_format.dimension_names, FORMER_CLASSES, CONFIDENCE}
    extras = list(header.point_format.extra_dimensions)
    header.remove_extra_dims([extra.name for extra in extras])
    for extra in extras:
        if extra.name.casefold() in (FORMER_CLASSES, CONFIDENCE):
            names = (f"original_{extra.name}"[:32], *(f"{extra.name}_{n}" for n in range(2, len(taken) + 2)))
            extra = extra._replace(name=next(name for name in names if name not in taken))
        header.point_format.dimensions.append(extra)
    scaled = {"scales": np.array([1 / _CONFIDENCE_STEPS]), "offsets": np.zeros(1)}
    header.add_extra_dims(
        [laspy.ExtraBytesParams(FORMER_CLASSES, "u1"), laspy.ExtraBytesParams(CONFIDENCE, "u1", **scaled)]
    )
    declare_no_ranges(header)
    header.version = version_for(header, header.point_format)
    return header
