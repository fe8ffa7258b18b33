"""How a cloud is first seen: from where, how much of it, and with dots of what size."""

from typing import NamedTuple

import numpy as np

from pointweave.report.thinning import even_rows

_SAMPLE = 20_000
_FLAT = 0.35  # The most height, as a share of its width, that a cloud seen from above has.
_CELL_POINTS = 8
_DOT = 0.75  # A dot's radius, in the usual distance between neighbours.


class Direction(NamedTuple):
    """Of the eye, in radians."""

    azimuth: float
    elevation: float


OBLIQUE, FROM_ABOVE = Direction(0.6, 0.4), Direction(0, np.pi / 2)


def _sample(points: np.ndarray) -> np.ndarray:
    return np.asarray(points[even_rows(len(points), _SAMPLE)], np.float64)


def bulk(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the box around the points, less any strays far from the rest."""
    low, high = np.quantile(_sample(points), [0.005, 0.995], axis=0)
    margin = (high - low).max() / 4 or np.inf
    return np.maximum(points.min(0), low - margin), np.minimum(points.max(0), high + margin)


def middle_and_size(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Of the bulk. Its size is its longest side."""
    low, high = bulk(points)
    return low / 2 + high / 2, float((high - low).max()) or 1.0


def first_direction(points: np.ndarray) -> Direction:
    """A wide, flat cloud is seen as a map."""
    across, along, up = np.ptp(np.quantile(_sample(points), [0.02, 0.98], axis=0), axis=0)
    return FROM_ABOVE if up < _FLAT * min(across, along) else OBLIQUE


def dot_radius(points: np.ndarray) -> float:
    """As a share of the size: about enough for the dots to close the surfaces that the points lie on."""
    middle, size = middle_and_size(points)
    sample = ((_sample(points) - middle) / size).clip(-1, 1)
    cell = 0.05
    for _ in range(3):  # Towards the cell that holds `_CELL_POINTS` on average.
        occupied = len(np.unique(np.floor(sample / cell) @ [1, 2**16, 2**32]))
        cell = np.clip(cell * (_CELL_POINTS * occupied / len(sample)) ** 0.5, 1e-4, 0.1)
    return float(_DOT * cell * (len(sample) / len(points) / _CELL_POINTS) ** 0.5)
