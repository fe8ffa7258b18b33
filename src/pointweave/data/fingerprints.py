"""Recognising a cloud again, after it was renamed, reordered, moved, rescaled or saved with fewer digits.

A fingerprint is the mean of a few sine waves over the normalised points, which rounding barely moves, where it would
change a hash outright. It holds nine numbers, from which no cloud can be rebuilt.
"""

import math

import numpy as np
import torch

from pointweave.data.preprocessing import turn_upright
from pointweave.io import Cloud, finite_rows

WIDTH = 9
_WAVES = np.array([[7, 2, -3, 5, 1, -4, 6], [1, -6, 5, 4, 3, -7, -2], [-3, 4, 6, -5, 8, 2, 1]], np.float32)
_SIZE = WIDTH - 1
# Two samplings of one shape differ by about 1 / sqrt(points) in each wave.
_TOLERANCE = 2e-4


def fingerprint(cloud: Cloud, up: str) -> np.ndarray:
    points = turn_upright(torch.from_numpy(cloud.points.take(finite_rows(cloud.points), 0)), up).numpy()
    axes = np.ascontiguousarray(points.T)
    axes -= axes.mean(1, keepdims=True)
    size = max(math.sqrt(np.einsum("an,an->", axes, axes) / len(points)), 1e-300)
    unit = (axes / size).astype(np.float32)
    waves = [np.sin(np.einsum("a,an->n", wave, unit) + 1).mean(dtype=np.float64) for wave in _WAVES.T]
    return np.array([math.log(len(points)), *waves, math.log(size)], np.float32)


class Register:
    """A set of fingerprints (n, WIDTH). Size tells two clouds apart only where it does so for the model."""

    def __init__(self, prints: np.ndarray, *, sized: bool) -> None:
        self._order = prints[:, 1].argsort(kind="stable")
        self._prints = prints[self._order, : WIDTH if sized else _SIZE]
        self._keys = self._prints[:, 1].copy()

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The positions of the clouds that are the same as this one."""
        near = slice(*self._keys.searchsorted(wanted[1] + np.array([-_TOLERANCE, _TOLERANCE], np.float32)))
        gaps = np.abs(self._prints[near] - wanted[: self._prints.shape[1]])
        return self._order[near][(gaps <= _TOLERANCE).all(1)]

    def __contains__(self, wanted: np.ndarray) -> bool:
        return len(self.find(wanted)) > 0
