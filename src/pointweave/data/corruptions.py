"""The seven corruptions of ModelNet-C (Ren et al. 2022), each at five levels, for clouds in the unit sphere.

Each takes a view (N, channels), a severity from 0 to 1, and random numbers. It returns the changed view, and for each
of its rows the row that it came from, or -1 if it is clutter. Counts that are defined for 1,024 points scale with N.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointweave.data.augmentation import deform

LEVELS = 5
Corrupted = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Trial:
    view: Tensor
    level: int  # From 0.
    has_normals: bool
    random: np.random.Generator

    def between(self, mildest: float, worst: float) -> float:
        return mildest + (worst - mildest) * self.level / (LEVELS - 1)

    def count(self, mildest: int, worst: int) -> int:
        return round(self.between(mildest, worst) * len(self.view) / 1024)

    def patch_sizes(self) -> np.ndarray:
        patches = self.random.integers(1, 8)
        return self.random.multinomial(self.count(100, 500), np.full(patches, 1 / patches))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _deformed(trial: Trial, stretch: Tensor, turn: Tensor | None) -> Corrupted:
    return deform(trial.view, stretch, turn, trial.has_normals), torch.arange(len(trial.view))


def _cluttered(trial: Trial, points: np.ndarray, like: np.ndarray) -> Corrupted:
    """The new points have the other channels of the rows `like`."""
    added = torch.cat([_tensor(points), trial.view[like, 3:]], 1)
    return torch.cat([trial.view, added]), torch.cat([torch.arange(len(trial.view)), torch.full((len(added),), -1)])


def scale(trial: Trial) -> Corrupted:
    most = trial.between(1.6, 2.0)
    return _deformed(trial, _tensor(trial.random.uniform(1 / most, most, 3)), None)


def jitter(trial: Trial) -> Corrupted:
    view = trial.view.clone()
    view[:, :3] += _tensor(trial.random.normal(0, trial.between(0.01, 0.05), (len(view), 3)))
    return view, torch.arange(len(view))


def rotate(trial: Trial) -> Corrupted:
    angles, axes = np.radians(trial.random.uniform(-1, 1, 3) * trial.between(6, 30)), np.eye(3)
    x, y, z = (_tensor(np.cross(axis * angle, axes)).matrix_exp() for axis, angle in zip(axes, angles, strict=True))
    return _deformed(trial, torch.ones(3), x @ y @ z)


def drop_anywhere(trial: Trial) -> Corrupted:
    rows = torch.from_numpy(trial.random.permutation(len(trial.view)))[
        min(trial.count(256, 768), len(trial.view) - 1) :
    ]
    return trial.view[rows], rows


def drop_patches(trial: Trial) -> Corrupted:
    rows = torch.arange(len(trial.view))
    for size in trial.patch_sizes():
        points = trial.view[rows, :3]
        rows = rows[(points - points[trial.random.integers(len(rows))]).norm(dim=1).argsort()[size:]]
    return trial.view[rows], rows


def add_anywhere(trial: Trial) -> Corrupted:
    count = trial.count(10, 50)
    directions, radii = trial.random.normal(size=(count, 3)), trial.random.uniform(size=(count, 1)) ** (1 / 3)
    points = directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii
    return _cluttered(trial, points, trial.random.integers(len(trial.view), size=count))


def add_patches(trial: Trial) -> Corrupted:
    sizes = trial.patch_sizes()
    centres = trial.random.integers(len(trial.view), size=len(sizes)).repeat(sizes)
    spreads = trial.random.uniform(0.075, 0.125, len(sizes)).repeat(sizes)
    return _cluttered(trial, trial.random.normal(trial.view[centres, :3].numpy(), spreads[:, None]), centres)


CORRUPTIONS: dict[str, Callable[[Trial], Corrupted]] = {
    corruption.__name__: corruption
    for corruption in (scale, jitter, rotate, drop_anywhere, drop_patches, add_anywhere, add_patches)
}
