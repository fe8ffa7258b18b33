"""Drawing views at random, as evenly and densely as a subset allows, or sparsely and unevenly as a scan may be."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_FEWEST = 32  # No cloud is thinned to fewer points.
_GRADED, _RINGED = 0.3, 0.25  # The shares of thinned clouds that are denser on one side, and that lie in lines.


def draw_rows(weights: Tensor, most: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """Rows (B, points), drawn by their `weights` (B, N), and how many (B,) of each cloud's are distinct.

    That is at most `most` (B,). They come first, and are repeated evenly.
    """
    keys = (-(-torch.rand_like(weights)).log1p() / weights).masked_fill(weights == 0, math.inf)
    drawn = keys.topk(min(points, weights.shape[1]), largest=False).indices
    sizes = (weights > 0).sum(1).minimum(most).clamp(1, points)
    return drawn.gather(1, torch.arange(points, device=sizes.device) % sizes[:, None]), sizes


def thinned_counts(counts: Tensor, thinning: float) -> Tensor:
    """Each count divided by a factor of up to `thinning`."""
    return (counts * thinning ** -torch.rand(len(counts), device=counts.device)).long().clamp_min(_FEWEST)


def uneven_weights(points: Tensor) -> Tensor:
    """(B, N) for `points` (B, N, 3): even, falling off to one side, or gathered in lines as a lidar's rings are."""
    graded, ringed, slope, rings, phase = torch.rand(5, len(points), 1, device=points.device)
    directions = torch.randn(len(points), 3, 2, device=points.device)
    directions[:, 2, 1] += 2  # Most rings are about level.
    distance, height = (points @ F.normalize(directions, dim=1)).unbind(-1)
    waves = (2 * math.pi * ((3 + 6 * rings) * height + phase)).cos()
    return (2.5 * slope * distance * (graded < _GRADED) + 8 * waves * (ringed < _RINGED)).exp()
