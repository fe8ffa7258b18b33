"""Whether a cloud is like those that a classifier has learnt, going by its descriptors.

A network keeps only what tells its own classes apart, so its confidence and its features say little about this.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

FLAGGED_SHARE = 0.05  # Of ordinary clouds.
_SHRINKAGE = 0.03  # Of a class's mean variance, added in every direction.
_BORROWED = 4  # Each class's spread is mixed with that of all classes, which counts as this many clouds.
_NOISE_WEIGHT = 3


class Gaussians(NamedTuple):
    means: Tensor  # (K, D)
    whitening: Tensor  # (K, D, D), triangular

    @classmethod
    def fit(cls, groups: list[Tensor], scale: Tensor) -> Self:
        """One for each group (clouds, views, D). `scale` (D,) is each descriptor's usual spread."""
        means = [group.mean((0, 1)) for group in groups]
        offsets = [((group - mean) / scale).flatten(0, 1).double() for group, mean in zip(groups, means, strict=True)]
        spreads = torch.stack([rows.T @ rows / len(rows) for rows in offsets])
        counts = torch.tensor([len(group) for group in groups])[:, None, None]
        spreads = (counts * spreads + _BORROWED * (counts * spreads).sum(0) / counts.sum()) / (counts + _BORROWED)
        floors = _SHRINKAGE * spreads.diagonal(0, 1, 2).mean(1).clamp_min(1e-2)
        roots = torch.linalg.cholesky((spreads + floors[:, None, None] * torch.eye(len(scale))).inverse())
        return cls(torch.stack(means), (roots / scale[:, None]).float())

    def nearest(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """For each row (B, D): its least squared Mahalanobis distance, and its least cost, -2 log of a density."""
        distances = ((descriptors - self.means[:, None]) @ self.whitening).square().sum(-1)
        diagonals = (self.whitening * torch.eye(self.means.shape[1])).sum(-1)
        return distances.amin(0), (distances - 2 * diagonals.log().sum(1, keepdim=True)).amin(0)


class Familiarity(NamedTuple):
    classes: Gaussians
    noise: Gaussians  # Varied classes, such as those of scans, are wide enough to take in noise.
    threshold: Tensor

    @classmethod
    def fit(cls, classes: list[Tensor], noise: list[Tensor], held_out: Tensor) -> Self:
        """From descriptors (clouds, views, D) of each class and each kind of noise, and those (n, D) of new clouds."""
        offsets = torch.cat([(group - group.mean((0, 1))).flatten(0, 1) for group in classes])
        scale = offsets.square().mean(0).sqrt() + 1e-2
        fitted = cls(Gaussians.fit(classes, scale), Gaussians.fit(noise, scale), torch.ones(()))
        scores = torch.cat([fitted.strangeness(some) for some in held_out.split(64)])
        return fitted._replace(threshold=torch.tensor(max(upper_bound(scores.numpy()), 1.0)))

    def strangeness(self, descriptors: Tensor) -> Tensor:
        """(B,). Over 1 is unfamiliar."""
        (distance, cost), (_, cost_as_noise) = self.classes.nearest(descriptors), self.noise.nearest(descriptors)
        return (distance + _NOISE_WEIGHT * (cost - cost_as_noise).relu()) / self.threshold

    def tensors(self) -> dict[str, Tensor]:
        return dict(zip(_NAMES, [*self.classes, *self.noise, self.threshold], strict=True))

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        values = [tensors[name] for name in _NAMES]
        return cls(Gaussians(*values[:2]), Gaussians(*values[2:4]), values[4])


_NAMES = "classes.means", "classes.whitening", "noise.means", "noise.whitening", "threshold"


def upper_bound(scores: np.ndarray) -> float:
    """What FLAGGED_SHARE of new scores will pass.

    One in n + 1 passes the greatest of n. Where that is too many, the tail beyond is taken to be exponential.
    """
    excesses = scores[scores >= np.median(scores)] - np.median(scores)
    beyond = max(-math.log(FLAGGED_SHARE * (len(scores) + 1)), 0) * excesses.mean()
    return float(np.quantile(scores, 1 - FLAGGED_SHARE, method="weibull") + beyond)
