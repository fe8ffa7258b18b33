"""Random views of whole subsets. Some imitate a sparse file of the same shape, or a scan of it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave import ops
from pointweave.config import Preprocessing, Resolved
from pointweave.sampling.augmentation import random_rotations
from pointweave.sampling.density import draw_rows, thinned_counts, uneven_weights
from pointweave.sampling.geometry import centred, estimate_normals, turn
from pointweave.sampling.scanning import Scan, scan
from pointweave.sampling.views import candidate_count, evened, reframed

_SCANNED, _THINNED = 0.75, 0.4  # Shares of the clouds.


class Views(NamedTuple):
    views: Tensor  # (B, points, channels)
    rows: Tensor  # (B, points): where in its subset each comes from, or -1 for floor and wall
    scales: Tensor  # (B,): each one's radius, over its subset's
    sizes: Tensor  # (B,): how many of each one's first rows are distinct


def draw_views(subsets: Tensor, sizes: Tensor, points: int, recipe: Resolved, settings: Preprocessing) -> Views:
    """From padded `subsets` (B, N, channels), of which so many rows `sizes` (B,) are real."""
    count, length = subsets.shape[:2]
    weights = (torch.arange(length, device=sizes.device) < sizes[:, None]).float()
    candidates = candidate_count(points, settings)
    most = torch.full_like(sizes, candidates)
    is_changed = torch.zeros_like(sizes, dtype=torch.bool)

    def chance(share: float) -> Tensor:
        return torch.rand(count, device=sizes.device) < share

    if recipe.scanned:
        chosen = torch.rand(count, device=sizes.device).argsort()[: int(_SCANNED * count)]  # A GPU needs a known count.
        if recipe.rotation == "any":  # It may then lie on any side.
            subsets = turn(subsets, random_rotations(count, recipe, sizes.device), settings.has_normals)
        how = Scan.at_random(len(chosen), sizes.device)
        scans, seen = scan(subsets[chosen], weights[chosen], how, settings.has_normals)
        subsets = F.pad(subsets, (0, 0, 0, length)).index_copy(0, chosen, scans)
        weights = F.pad(weights, (0, length)).index_copy(0, chosen, seen)
        is_changed = is_changed.index_fill(0, chosen, True)
    if recipe.thinning > 1:
        is_thinned = chance(_THINNED) & (~is_changed | chance(0.5))  # Little is left of a shape that gets both.
        most = thinned_counts(sizes.clamp_max(settings.points), recipe.thinning).where(is_thinned, most)
        weights = weights * uneven_weights(subsets[..., :3]).where(is_thinned[:, None], 1)
        is_changed |= is_thinned
    rows, sizes = draw_rows(weights, most, candidates)
    rows, sizes = evened(rows, subsets, points), sizes.clamp_max(points)
    views = ops.take(subsets, rows)
    scales = torch.ones(count, device=sizes.device)
    if recipe.scanned or recipe.thinning > 1:
        afresh, radii = _as_own_subsets(views, sizes, settings)
        views, scales = afresh.where(is_changed[:, None, None], views), radii.where(is_changed, 1)
    return Views(reframed(views, settings), rows.where(rows < length, -1), scales, sizes)


def _as_own_subsets(views: Tensor, sizes: Tensor, settings: Preprocessing) -> tuple[Tensor, Tensor]:
    """Centred and scaled, and with normals from their own points alone. Also gives the radii that they had."""
    points, radii = centred(views[..., :3])
    vectors = [points / radii[:, None, None]]
    if settings.estimate_normals:
        vectors.append(estimate_normals(vectors[0], sizes))
    return torch.cat([*vectors, views[..., 3 * len(vectors) :]], -1), radii
