"""Recognising a cloud again, after it was renamed, reordered, moved, rescaled, turned or saved with fewer digits.

A fingerprint is the mean of a few sine waves over the normalised points, which rounding barely moves, where it would
change a hash outright. It holds nine numbers, from which no cloud can be rebuilt.
"""

import math
from collections.abc import Iterable
from typing import get_args

import numpy as np
import torch

from pointweave.config import Preprocessing
from pointweave.config.terms import Rotation
from pointweave.io import Cloud, finite_rows
from pointweave.sampling.preparing import turn_upright

WIDTH = 9
ROTATIONS = get_args(Rotation)
_WAVES = np.array([[7, 2, -3, 5, 1, -4, 6], [1, -6, 5, 4, 3, -7, -2], [-3, 4, 6, -5, 8, 2, 1]], np.float32)
_SIZE = WIDTH - 1
# Two samplings of one shape differ by about 1 / sqrt(points) in each wave.
_TOLERANCE = 2e-4


def fingerprints(cloud: Cloud, settings: Preprocessing, former: Preprocessing) -> np.ndarray:
    """The cloud's own for each of `ROTATIONS`, then any others by which a model with the `former` settings may know it.

    That model may have had another up axis. One of format 1 also took degrees and rows of zeros as they were stored.
    """
    ups = dict.fromkeys(one.up_of(cloud.up) for one in (settings, former))
    forms = {id(points): points for points in (cloud.lengths, cloud.stored_points)}
    return np.array([found for points in forms.values() for up in ups for found in _fingerprints(points, up)])


def _fingerprints(points: np.ndarray, up: str) -> list[np.ndarray]:
    points = turn_upright(torch.from_numpy(points.take(finite_rows(points), 0)), up).numpy()
    axes = np.ascontiguousarray(points.T)
    axes -= axes.mean(1, keepdims=True)
    size = max(math.sqrt(np.einsum("an,an->", axes, axes) / len(points)), 1e-300)
    unit = (axes / size).astype(np.float32)
    across = np.hypot(unit[0], unit[1])
    radii = np.hypot(across, unit[2])
    # Of the coordinates, of those that a turn about the up axis leaves alone, and of those that any turn does.
    forms = unit, np.stack([across, unit[2], radii]), np.stack([radii, np.sqrt(radii), 0 * radii])
    return [np.array([math.log(len(points)), *_waves(form), math.log(size)], np.float32) for form in forms]


def _waves(axes: np.ndarray) -> list[float]:
    return [np.sin(np.einsum("a,an->n", wave, axes) + 1).mean(dtype=np.float64) for wave in _WAVES.T]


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

    def holds(self, prints: Iterable[Iterable[float]]) -> bool:
        """Whether it has the cloud of which these are the fingerprints."""
        return any(len(self.find(np.array(wanted, np.float32))) for wanted in prints)
