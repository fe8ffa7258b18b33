"""Telling a file that `predict` wrote from one that a person labelled, or has since corrected.

The last digits of the first confidences spell a checksum of the labels, in odd and even. That moves each by under a
millionth. Unlike a note in a header, it fits every format, outlasts renaming and converting, and is broken by any edit.
In a scene, the next ones spell the job that made it. A scene in LAS has both in a header record instead.
"""

import hashlib
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.errors import PointweaveError, naming
from pointweave.io import Cloud, names, read
from pointweave.io.scans import is_las, open_scan

_MOST_BITS, _FEWEST_BITS = 64, 16
_STEPS = 1_000_000  # Confidence is written to six places.


def not_truth(origin: object, former_field: str = "original_label") -> PointweaveError:
    return PointweaveError(
        f"{origin}: was written by predict, so its labels are a model's own and no truth. "
        f"Correct them first, or give --label {former_field} if the input had labels"
    )


def labels_checksum(labels: np.ndarray) -> np.ndarray:
    """As bits."""
    content = "\n".join(labels.tolist()).encode() if labels.dtype.kind == "U" else labels.astype("<i8").tobytes()
    return np.unpackbits(np.frombuffer(hashlib.sha256(content).digest()[: _MOST_BITS // 8], np.uint8))


def sealed(confidence: np.ndarray, checksum: np.ndarray) -> np.ndarray:
    confidence = confidence.astype(np.float64)
    rows = _carriers(confidence, len(checksum))
    steps = np.floor(confidence[rows] * _STEPS).clip(1, _STEPS - 1)
    confidence[rows] = (steps + (steps % 2 != checksum[: len(rows)])) / _STEPS
    return confidence


def holds_answers(cloud: Cloud) -> bool:
    """Whether its labels are a model's, just as they were written."""
    if cloud.labels is None or names.key(cloud.label_field or "") != "label":
        return False
    bits = _bits_in(cloud)[:_MOST_BITS]
    return len(bits) >= _FEWEST_BITS and np.array_equal(bits, labels_checksum(cloud.labels)[: len(bits)])


def job_bits(job: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(job[: _MOST_BITS // 8], np.uint8))


def is_output(path: Path) -> bool:
    with suppress(PointweaveError), warnings.catch_warnings(action="ignore"):
        return has_unedited_classes(path) if _provenance(path) else holds_answers(read(path))
    return False


def has_unedited_classes(path: Path) -> bool:
    """Whether it is a LAS file whose `classification` is a scene model's, just as that was written."""
    if not (provenance := _provenance(path)):
        return False
    from pointweave.io.formats.las.classifying import classes_of

    scan, digest = open_scan(path), hashlib.sha256()
    for records in scan.records():
        digest.update(np.ascontiguousarray(classes_of(records, scan.header)))
    return digest.digest() == provenance.classes


def is_work_of(path: Path, job: bytes) -> bool:
    """Whether it is whole, and that job wrote it. It may have been corrected since."""
    with suppress(PointweaveError):
        if provenance := _provenance(path):
            return bool(provenance.job == job and open_scan(path))
        return not is_las(path) and np.array_equal(_bits_in(read(path))[_MOST_BITS:], job_bits(job))
    return False


def _provenance(path: Path) -> Any:
    if not is_las(path):
        return None
    from pointweave.io.formats.las.classifying import provenance_of

    with naming(path):
        return provenance_of(path)


def _bits_in(cloud: Cloud) -> np.ndarray:
    found = [values for name, values in cloud.fields.items() if names.key(name) == "confidence"]
    if not found or found[0].dtype.kind != "f" or found[0].ndim != 1:
        return np.empty(0)
    return np.rint(found[0][_carriers(found[0], 2 * _MOST_BITS)].astype(np.float64) * _STEPS) % 2


def _carriers(confidence: np.ndarray, count: int) -> np.ndarray:
    return np.flatnonzero((confidence > 0) & (confidence <= 1))[:count]
