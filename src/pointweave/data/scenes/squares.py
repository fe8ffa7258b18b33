"""Squares of land. Labels are counted, held out and scored by them, as near points are right or wrong together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointweave.sampling.scenes.frames import Box, Frame

_ROW = 2**31


class Squares(NamedTuple):
    """A square is known by one number, its key. Scans of one place have the same squares, however they were cut."""

    side: float  # In metres.

    def keys(self, metres: np.ndarray) -> np.ndarray:
        east, north = (np.floor(metres[:, axis] / self.side).astype(np.int64) for axis in (0, 1))
        return east * _ROW + north

    def places(self, keys: np.ndarray) -> np.ndarray:
        """(n, 2): how many squares east and north."""
        east, north = np.divmod(keys + _ROW // 2, _ROW)
        return np.stack([east, north - _ROW // 2], -1)

    def corners(self, keys: np.ndarray) -> np.ndarray:
        """The south-west ones."""
        return self.places(keys) * self.side

    def box(self, key: int, frame: Frame) -> Box:
        return frame.box(self.corners(np.array([key])) + np.array([[0], [self.side]]))

    def near(self, metres: np.ndarray, margin: float, is_chosen: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Which points lie in a square whose key `is_chosen`, or within `margin` of one."""
        shifts = margin * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        return np.any([is_chosen(self.keys(metres[:, :2] + shift)) for shift in shifts], axis=0)


class Fold(NamedTuple):
    """One of several sets of squares that together cover the land."""

    squares: Squares
    number: int
    total: int

    def holds(self, keys: np.ndarray) -> np.ndarray:
        east, north = self.squares.places(keys).T
        return (east + max(self.total // 2, 1) * north) % self.total == self.number
