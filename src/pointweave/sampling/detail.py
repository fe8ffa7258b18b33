"""Where a surface is not flat: edges, corners, and small or thin parts. All of this is traced for export."""

import torch
from torch import Tensor

from pointweave.sampling.geometry import adjugate_of
from pointweave.tracing import count_of, rows_where

_CELLS = 96  # Along the cloud's longest side.
_SIDE = _CELLS + 3  # With an empty layer all round.
_AROUND = torch.cartesian_prod(*[torch.arange(-1, 2)] * 3) @ torch.tensor([_SIDE**2, _SIDE, 1])
_SHARE = 0.05  # Of the cells, the least flat that count as detail.


def find_detail(points: Tensor) -> Tensor:
    """Which (N,) of the `points` (N, 3) lie in the cells around which the cloud is least like a plane."""
    points = (points - points.amin(0)).double()
    points = points * (_CELLS / points.max().clamp_min(1))
    x, y, z = (points.long() + 1).unbind(1)
    keys = (x * _SIDE + y) * _SIDE + z
    is_taken = torch.zeros(_SIDE**3, dtype=torch.long).index_fill(0, keys, 1)
    taken, numbers = rows_where(is_taken), is_taken.cumsum(0) * is_taken  # Number 0 stands for all empty cells.

    lifted = torch.cat([points, torch.ones_like(points[:, :1])], 1)
    products = (lifted[:, :, None] * lifted[:, None]).flatten(1)
    own = numbers[keys]
    sums = products.new_zeros(taken.shape[0] + 1, 16).scatter_add(0, own[:, None].expand(-1, 16), products)
    moments = sums[numbers[taken[:, None] + _AROUND]].sum(1).view(-1, 4, 4)
    moments = moments / moments[:, 3:, 3:]
    roughness = _roughness(moments[:, :3, :3] - moments[:, :3, 3:] * moments[:, 3:, :3])
    rank = (count_of(taken) * _SHARE).long()
    return roughness[own - 1] >= roughness.sort(descending=True).values[rank[None]]


def _roughness(covariances: Tensor) -> Tensor:
    """About the least eigenvalue over the middle one: 0 for a plane, and near 1 for a line or a lump."""
    covariances = covariances + 1e-3 * torch.eye(3)
    adjugates = adjugate_of(covariances)
    determinant = (adjugates[:, 0] * covariances[:, 0]).sum(1)
    trace, minors = ((matrices * torch.eye(3)).sum((1, 2)) for matrices in (covariances, adjugates))
    return determinant * trace / minors.square()
