"""Which columns are normals, colour and labels, and what their values mean."""

import re
import unicodedata

import numpy as np

from pointweave.io import names
from pointweave.io.table import Columns, fits


def stacked(columns: Columns, chosen: list[str]) -> np.ndarray:
    return np.stack([columns[name] for name in chosen], axis=1)


def numeric(columns: Columns) -> Columns:
    return {name: values for name, values in columns.items() if values.dtype.kind in "iuf" and values.ndim == 1}


def are_few(is_odd: np.ndarray) -> bool:
    """Whether the odd values are few enough to be slips, which must not decide what a whole column is."""
    return bool(np.count_nonzero(is_odd) <= max(is_odd.size // 1000, is_odd.size >= 10))


def find_normals(columns: Columns) -> list[str]:
    unit_length = (triple for triple in _unnamed_triples(columns) if _are_unit_vectors(stacked(columns, triple)))
    return names.find_all(names.NORMALS, columns) or next(unit_length, [])


def find_colour(columns: Columns) -> list[str]:
    byte_sized = (triple for triple in _unnamed_triples(columns) if _are_bytes(stacked(columns, triple)))
    return names.find_all(names.COLOUR, columns) or next(byte_sized, [])


def _unnamed_triples(columns: Columns) -> list[list[str]]:
    # Tools write these close behind the coordinates; a long row of features is not worth searching.
    unnamed = [name for name in columns if names.is_placeholder(name)][:12]
    return [unnamed[start : start + 3] for start in range(len(unnamed) - 2)]


def _are_unit_vectors(rows: np.ndarray) -> bool:
    lengths = np.linalg.norm(rows[:: len(rows) // 1000 + 1].astype(np.float64), axis=1)
    lengths = lengths[lengths > 0]  # where no normal could be estimated, tools write zeros or NaN
    return len(lengths) > 0 and are_few(np.abs(lengths - 1) >= 0.02)


def _are_bytes(rows: np.ndarray) -> bool:
    rows = rows[~np.isnan(rows).any(axis=1)] if np.isnan(rows.max()) else rows
    return bool(rows.max(initial=0) > 1) and (
        fits(rows, np.uint8) or are_few((rows != rows.astype(np.uint8)).any(axis=1))
    )


def unit_colour(stored: np.ndarray) -> np.ndarray:
    """Colour in 0..1. The type does not give the range: LAS files often hold 8-bit colour in 16-bit fields."""
    colour = np.nan_to_num(stored.astype(np.float32))
    brightest = colour.max(initial=0)

    def is_within(limit: float) -> bool:
        return bool(brightest <= limit) or (stored.dtype.kind == "f" and are_few(colour[colour > 0] > limit))

    if stored.dtype.kind == "f" and is_within(1.001):
        return colour.clip(0, 1)
    return (colour / (255 if is_within(255) else 65535)).clip(0, 1)


def tidied(word: str) -> str:
    """One spelling for words that look the same: accents joined to their letters, and no blanks around."""
    return unicodedata.normalize("NFC", word).strip()


def spoilt_labels(stored: np.ndarray) -> np.ndarray:
    """The rows of the odd fraction or infinity among whole numbers."""
    is_odd = np.isinf(stored) | (stored % 1 > 0) if stored.dtype.kind == "f" and stored.ndim == 1 else np.zeros(0, bool)
    return np.flatnonzero(is_odd) if are_few(is_odd) else np.zeros(0, int)


def as_labels(stored: np.ndarray) -> np.ndarray | None:
    """Ids as int64 with -1 for none, or words with "" for none. None if the values are neither."""
    if stored.ndim != 1:
        return None
    if stored.dtype.kind in "SUO":
        distinct, index = np.unique(stored, return_inverse=True)
        words = [tidied(word.decode() if isinstance(word, bytes) else word) for word in distinct.tolist()]
        if all(re.fullmatch(r"(-?\d{1,18})?", word) for word in words):
            return np.array([int(word or -1) for word in words], np.int64)[index]
        return np.array(["" if word == "-1" else word for word in words])[index]
    if stored.dtype.kind == "f":
        stored = np.where(np.isnan(stored), -1, stored)
        return stored.astype(np.int64) if fits(stored, np.int64) else None
    return stored.astype(np.int64) if stored.dtype.kind in "iub" else None
