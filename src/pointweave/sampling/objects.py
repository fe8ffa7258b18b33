"""Sampling for files that hold one object: how many views a cloud needs, and how their answers get back to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pointweave import ops
from pointweave.io import Cloud
from pointweave.sampling.preparing import Prepared, place
from pointweave.sampling.rows import usable_rows

_HELD_VALUES = 2**22  # Large clouds are worked through in strips of this many numbers.


class Placed(NamedTuple):
    """The rows of a cloud that get an answer of their own, in the frame of its subset."""

    rows: Tensor  # (n,)
    points: Tensor  # (n, 3)
    row_count: int  # Of the whole cloud.


def interpolate(values: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    """`values` (M, C) of the rows `coarse`, at the rows `fine`. Both start with coordinates."""
    return ops.interpolate(values[None], coarse[None, :, :3], fine[None, :, :3])[0]


def to_points(values: Tensor, subset: Tensor, placed: Placed) -> Iterator[tuple[Tensor, Tensor]]:
    """Interpolate a subset's `values` (P, C) to its cloud: some rows at a time, with their values."""
    size = _HELD_VALUES // max(values.shape[1], 16)
    for rows, points in zip(placed.rows.split(size), placed.points.split(size), strict=True):
        yield rows, interpolate(values, subset, points)


class Sampler(ABC):
    @abstractmethod
    def view_count(self, subset_size: int, points: int) -> int:
        """How many views of so many `points` a prediction needs."""

    @abstractmethod
    def targets_at(self, targets: Tensor, rows: Tensor) -> Tensor:
        """The targets of clouds that are cut down to some `rows` (..., n). Row -1 is unlabelled."""

    @abstractmethod
    def to_subset(self, probabilities: Tensor, view: Tensor, subset: Tensor) -> Tensor:
        """One view's probabilities, as those of its whole subset."""

    @abstractmethod
    def place(self, prepared: Prepared, cloud: Cloud) -> Placed:
        """For the prepared cloud itself, or for the samples of its surface."""

    @abstractmethod
    def most_likely(self, probabilities: Tensor, subset: Tensor, placed: Placed) -> tuple[Tensor, Tensor]:
        """The class number and confidence of the cloud, or of each of its rows, from its subset's probabilities."""


class WholeObject(Sampler):
    """One view speaks for the cloud."""

    def view_count(self, subset_size: int, points: int) -> int:
        return 1

    def targets_at(self, targets: Tensor, rows: Tensor) -> Tensor:
        return targets

    def to_subset(self, probabilities: Tensor, view: Tensor, subset: Tensor) -> Tensor:
        return probabilities

    def place(self, prepared: Prepared, cloud: Cloud) -> Placed:
        return Placed(torch.empty(0, dtype=torch.long), torch.empty(0, 3), len(cloud.points))

    def most_likely(self, probabilities: Tensor, subset: Tensor, placed: Placed) -> tuple[Tensor, Tensor]:
        return probabilities.argmax(), probabilities.max()


class EveryPoint(Sampler):
    """Views cover the subset, and their answers are interpolated to it and from there to the cloud."""

    def view_count(self, subset_size: int, points: int) -> int:
        return -(-subset_size // points)

    def targets_at(self, targets: Tensor, rows: Tensor) -> Tensor:
        return targets.gather(-1, rows.clamp_min(0)).where(rows >= 0, -1)

    def to_subset(self, probabilities: Tensor, view: Tensor, subset: Tensor) -> Tensor:
        return interpolate(probabilities, view, subset)

    def place(self, prepared: Prepared, cloud: Cloud) -> Placed:
        rows = torch.from_numpy(usable_rows(cloud, prepared.settings))
        up = prepared.settings.up_of(cloud.up)
        strips = (torch.from_numpy(cloud.lengths[some.numpy()]) for some in rows.split(_HELD_VALUES // 16))
        points = torch.cat([place(strip, prepared.centre, prepared.own_radius, up) for strip in strips])
        return Placed(rows, points, len(cloud.points))

    def most_likely(self, probabilities: Tensor, subset: Tensor, placed: Placed) -> tuple[Tensor, Tensor]:
        numbers = torch.full((placed.row_count,), -1)
        confidence = torch.zeros(placed.row_count)
        candidates = probabilities.amax(0).nonzero()[:, 0]
        for rows, values in to_points(probabilities[:, candidates], subset, placed):
            best = values.max(1)
            numbers[rows], confidence[rows] = candidates[best.indices], best.values.clamp_max(1)
        return numbers, confidence
