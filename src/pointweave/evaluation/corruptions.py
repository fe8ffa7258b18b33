"""The seven corruptions of ModelNet-C (Ren et al. 2022) and five of scanning, at five levels, in the unit sphere.

Each takes a view (N, channels), a severity from 0 to 1, and random numbers. It returns the changed view, and for each
of its rows the row that it came from, or -1 if it is clutter. Counts that are defined for 1,024 points scale with N.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointweave.sampling.augmentation import deform
from pointweave.sampling.scanning import Scan, scan

LEVELS = 5
Corrupted = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Subject:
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


def _deformed(subject: Subject, stretch: Tensor, turn: Tensor | None) -> Corrupted:
    return deform(subject.view, stretch, turn, subject.has_normals), torch.arange(len(subject.view))


def _cluttered(subject: Subject, points: np.ndarray, like: np.ndarray) -> Corrupted:
    """The new points have the other channels of the rows `like`."""
    added = torch.cat([_tensor(points), subject.view[like, 3:]], 1)
    return torch.cat([subject.view, added]), torch.cat([torch.arange(len(subject.view)), torch.full((len(added),), -1)])


def scale(subject: Subject) -> Corrupted:
    most = subject.between(1.6, 2.0)
    return _deformed(subject, _tensor(subject.random.uniform(1 / most, most, 3)), None)


def jitter(subject: Subject) -> Corrupted:
    view = subject.view.clone()
    view[:, :3] += _tensor(subject.random.normal(0, subject.between(0.01, 0.05), (len(view), 3)))
    return view, torch.arange(len(view))


def rotate(subject: Subject) -> Corrupted:
    angles = np.radians(subject.random.uniform(-1, 1, 3) * subject.between(6, 30))
    axes = np.eye(3)
    x, y, z = (_tensor(np.cross(axis * angle, axes)).matrix_exp() for axis, angle in zip(axes, angles, strict=True))
    return _deformed(subject, torch.ones(3), x @ y @ z)


def drop_anywhere(subject: Subject) -> Corrupted:
    rows = torch.from_numpy(subject.random.permutation(len(subject.view)))[
        min(subject.count(256, 768), len(subject.view) - 1) :
    ]
    return subject.view[rows], rows


def drop_patches(subject: Subject) -> Corrupted:
    rows = torch.arange(len(subject.view))
    for size in subject.patch_sizes():
        points = subject.view[rows, :3]
        rows = rows[(points - points[subject.random.integers(len(rows))]).norm(dim=1).argsort()[size:]]
    return subject.view[rows], rows


def add_anywhere(subject: Subject) -> Corrupted:
    count = subject.count(10, 50)
    directions = subject.random.normal(size=(count, 3))
    radii = subject.random.uniform(size=(count, 1)) ** (1 / 3)
    points = directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii
    return _cluttered(subject, points, subject.random.integers(len(subject.view), size=count))


def add_patches(subject: Subject) -> Corrupted:
    sizes = subject.patch_sizes()
    centres = subject.random.integers(len(subject.view), size=len(sizes)).repeat(sizes)
    spreads = subject.random.uniform(0.075, 0.125, len(sizes)).repeat(sizes)
    return _cluttered(subject, subject.random.normal(subject.view[centres, :3].numpy(), spreads[:, None]), centres)


def _scanned(subject: Subject, **changes: float) -> Corrupted:
    heading = subject.random.uniform(0, 2 * math.pi)
    usual = {
        "heading": heading,
        "elevation": math.radians(30),
        "steepness": 3,
        "floor": 0,
        "wall": 0,
        "cut": 0,
        "noise": 0,
    }
    how = Scan(**{name: torch.tensor([float(value)]) for name, value in (usual | changes).items()})
    generator = torch.Generator().manual_seed(int(subject.random.integers(2**62)))
    size = len(subject.view)
    [view], [weights] = scan(subject.view[None], torch.ones(1, size), how, subject.has_normals, generator)
    rows = (torch.rand(len(weights), generator=generator) < weights).nonzero()[:, 0]
    return view[rows], rows.where(rows < size, -1)


def one_side(subject: Subject) -> Corrupted:
    return _scanned(subject, elevation=math.radians(subject.between(50, 10)))


def depth_noise(subject: Subject) -> Corrupted:
    return _scanned(subject, noise=subject.between(0.005, 0.045))


def floor(subject: Subject) -> Corrupted:
    return _scanned(subject, floor=subject.between(0.1, 0.9))


def wall(subject: Subject) -> Corrupted:
    return _scanned(subject, wall=subject.between(0.1, 0.9))


def cut_off(subject: Subject) -> Corrupted:
    return _scanned(subject, cut=subject.between(0.1, 0.5))


def _by_name(*corruptions: Callable[[Subject], Corrupted]) -> dict[str, Callable[[Subject], Corrupted]]:
    return {corruption.__name__: corruption for corruption in corruptions}


MODELNET_C = _by_name(scale, jitter, rotate, drop_anywhere, drop_patches, add_anywhere, add_patches)
SCANS = _by_name(one_side, depth_noise, floor, wall, cut_off)
CORRUPTIONS = MODELNET_C | SCANS
