"""A few dozen numbers for a cloud's proportions and the grain of its surface. All of this is traced for export.

They do not change with its heading, and little with repeats of its points.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.config import Preprocessing
from pointweave.sampling.geometry import adjugate_of, principal_turn

DESCRIBED_POINTS = 512
_CENTRES = 128  # The first points, around which the grain is measured.
_BLURS = 0.08, 0.2  # In radii: the standard deviations of those neighbourhoods.
_THINNEST = 0.02  # Lengths are compared as logarithms, so one that is zero needs a floor.


def describe(views: Tensor, sizes: Tensor, radii: Tensor, settings: Preprocessing) -> Tensor:
    """(B, D) for upright views (B, DESCRIBED_POINTS, 3 or more), given how many points (B,) of each are distinct."""
    points = views[..., :3]
    if settings.align:
        points = points @ principal_turn(points)
    scales = torch.ones_like(radii) if settings.radius is None else radii / settings.radius
    counts = torch.stack([sizes.float(), scales.float().clamp_min(1e-6)], 1).log()
    return torch.cat([counts, _proportions(points), _grain(points)], 1)


def _log(lengths: Tensor) -> Tensor:
    return (lengths + _THINNEST).log()


def _proportions(points: Tensor) -> Tensor:
    """The height, how hollow it is, and the share, length and width of the whole, its foot, its waist and its top."""
    x, y, z = points.unbind(-1)
    z = z - z.amin(1, keepdim=True)
    height = z.amax(1, keepdim=True)
    up = z / (height + 1e-3)
    bands = torch.stack([torch.ones_like(up), (1 - up).square(), 4 * up * (1 - up), up.square()], 1) + 1e-4
    shares = bands.mean(2)
    sums = bands @ torch.stack([x, y, x * x, y * y, x * y], -1)
    mx, my, xx, yy, xy = (sums / (points.shape[1] * shares[..., None])).unbind(-1)
    xx, yy, xy = xx - mx * mx, yy - my * my, xy - mx * my
    middle, gap = (xx + yy) / 2, ((xx - yy).square() / 4 + xy.square()).sqrt()
    extents = torch.cat([middle + gap, middle - gap], 1).clamp_min(0).sqrt()
    reach = points.norm(dim=-1)
    hollowness = torch.stack([reach.mean(1), reach.std(1)], 1)
    return torch.cat([_log(torch.cat([height, extents, hollowness], 1)), shares[:, 1:].log()], 1)


def _grain(points: Tensor) -> Tensor:
    """How thick, wide, upright, level, crowded and lopsided the neighbourhoods are, and how that varies."""
    centres, lifted = points[:, :_CENTRES], F.pad(points, (0, 1), value=1)
    products = (lifted[..., None] * lifted[..., None, :]).flatten(2)
    squares = points.square().sum(-1)
    distances = squares[:, :_CENTRES, None] + squares[:, None] - 2 * centres @ points.mT
    columns = []
    for blur in _BLURS:
        weights = (distances * (-0.5 / blur**2)).clamp_min(-30).exp()  # Smaller ones would be slow to multiply.
        sums = (weights @ products).unflatten(2, (4, 4))
        means = sums[..., :3, :] / sums[..., 3:, 3:]
        spread = (means[..., :3] - means[..., 3:] * means[..., 3:].mT) / blur**2 + 0.01 * torch.eye(3)
        adjugate = adjugate_of(spread)
        trace, minors = ((matrices * torch.eye(3)).sum((2, 3)) for matrices in (spread, adjugate))
        thickness = ((adjugate[..., 0, :] * spread[..., 0, :]).sum(-1) / minors).log()
        crowding, level = sums[..., 3, 3].log(), adjugate[..., 2, 2] / minors
        averaged = thickness, crowding, level, (minors / trace).log(), trace.log(), spread[..., 2, 2] / trace
        lopsidedness = ((means[..., 3] - centres).norm(dim=-1) / blur).mean(1)
        columns += [values.mean(1) for values in averaged]
        columns += [_log(lopsidedness), *(_log(values.std(1)) for values in averaged[:3])]
    return torch.stack(columns, 1)
