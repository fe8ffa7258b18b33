"""Telling a file that `predict` wrote from one that a person labelled, or has since corrected.

The last digits of the first confidences spell a checksum of the labels, in odd and even. That moves each by under a
millionth. Unlike a note in a header, it fits every format, outlasts renaming and converting, and is broken by any edit.
"""

import hashlib
import warnings
from pathlib import Path

import numpy as np

from pointweave.errors import PointweaveError
from pointweave.io import Cloud, names, read

_MOST_BITS, _FEWEST_BITS = 64, 16
_STEPS = 1_000_000  # Confidence is written to six places.


def labels_checksum(labels: np.ndarray) -> np.ndarray:
    """As bits."""
    content = "\n".join(labels.tolist()).encode() if labels.dtype.kind == "U" else labels.astype("<i8").tobytes()
    return np.unpackbits(np.frombuffer(hashlib.sha256(content).digest()[: _MOST_BITS // 8], np.uint8))


def sealed(confidence: np.ndarray, checksum: np.ndarray) -> np.ndarray:
    confidence = confidence.astype(np.float64)
    rows = _carriers(confidence)
    steps = np.floor(confidence[rows] * _STEPS).clip(1, _STEPS - 1)
    confidence[rows] = (steps + (steps % 2 != checksum[: len(rows)])) / _STEPS
    return confidence


def holds_answers(cloud: Cloud) -> bool:
    """Whether its labels are a model's, just as they were written."""
    found = [values for name, values in cloud.fields.items() if names.key(name) == "confidence"]
    if cloud.labels is None or names.key(cloud.label_field or "") != "label" or not found:
        return False
    if found[0].dtype.kind != "f" or found[0].ndim != 1 or len(rows := _carriers(found[0])) < _FEWEST_BITS:
        return False
    steps = np.rint(found[0][rows].astype(np.float64) * _STEPS)
    return np.array_equal(steps % 2, labels_checksum(cloud.labels)[: len(rows)])


def is_output(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return holds_answers(read(path))
    except PointweaveError:
        return False


def _carriers(confidence: np.ndarray) -> np.ndarray:
    return np.flatnonzero((confidence > 0) & (confidence <= 1))[:_MOST_BITS]
