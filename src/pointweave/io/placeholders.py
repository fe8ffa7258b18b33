"""What scanners and programs write where they have nothing to say."""

import numpy as np

_COMPARED = 7  # points whose repeats are counted


def no_returns(points: np.ndarray) -> np.ndarray | None:
    """(N,) bool: the rows at 0,0,0, if there are several, and more than there are copies of a usual point."""
    zeros = _rows_at(points, np.zeros(3))
    if len(zeros) < 2:
        return None
    mask = np.zeros(len(points), bool)
    mask[zeros] = True
    others = np.flatnonzero(~mask & np.isfinite(points[:, 0]))
    repeats = [len(_rows_at(points, points[row])) for row in others[:: len(others) // _COMPARED + 1]]
    return None if repeats and np.median(repeats) >= len(zeros) else mask


def _rows_at(points: np.ndarray, place: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(points[:, 0] == place[0])
    return rows[(points[rows, 1] == place[1]) & (points[rows, 2] == place[2])]


def is_blank(values: np.ndarray) -> bool:
    """Whether a field holds nothing but zeros and NaN."""
    return not any(np.any((part > 0) | (part < 0)) for part in (values[:64], values))
