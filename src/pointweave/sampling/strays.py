"""Points that are no part of an object: speckle, and small clumps far from it.

Both tests go by the object's size, not by its spacing, so a wire or a leg stays however densely the rest was scanned.
They count points in a grid, which costs far less than a neighbour search. All of this is traced for export.
"""

import torch
from torch import Tensor

from pointweave.tracing import count_of, rows_where

_SAMPLE = 256  # The points that give a cloud's middle and size.
_FEWEST = 10  # At most one point in so many is a clump, and a cloud of fewer has no strays.
_FAR = 1000  # In sizes. A point beyond would leave the object itself too few steps of the grid.
_COMPANY = 3  # A point is speckle if its cell and the 26 around it hold fewer points.
_NARROWEST, _SPACINGS = 0.06, 3  # A cell's side: in radii at least, and in the spacings of as many points in a volume.
_SIDE = 64  # Cells. The grid wraps round, and what that lets pass is far enough away for the second test.
_LAST_CELL = _SIDE**3 - 1  # All ones, so that `&` wraps a number round.
_AROUND = torch.cartesian_prod(*[torch.arange(-1, 2)] * 3) @ torch.tensor([_SIDE**2, _SIDE, 1])
_STEPS = 1024.0  # Of a radius. Whole numbers sort several times as fast.
_GAP = 1.3  # A clump is this many times as far from the middle as all that is nearer.
_CLUMP_SHARE, _CLUMP_POINTS = 0.03, 8  # The most that clumps hold: the larger of the two.


def _sample(points: Tensor) -> Tensor:
    return points[torch.arange(_SAMPLE) * count_of(points) // _SAMPLE]


def bounds_of(points: Tensor) -> tuple[Tensor, Tensor]:
    """The corners of the box around `points` (N, 3), less any that are absurdly far, such as 3.4e38 for "none"."""
    ordered = _sample(points).sort(0).values
    first, last = ordered[_SAMPLE // 10], ordered[-_SAMPLE // 10]
    size = (last - first).max()
    reach = (_FAR * size).where(size > 0, torch.inf)
    return points.amin(0).maximum(first - reach), points.amax(0).minimum(last + reach)


def find_strays(points: Tensor) -> Tensor:
    """Which (N,) of the distinct `points` (N, 3), in sorted order and on a grid of whole numbers, are strays."""
    sample = _sample(points)
    count = count_of(points)
    middle = sample.sort(0).values[_SAMPLE // 2]
    radius = (sample - middle).norm(dim=1).sort().values[_SAMPLE * 9 // 10].clamp_min(1)
    offsets = [(axis - centre).div_(radius) for axis, centre in zip(points.unbind(1), middle.unbind(), strict=True)]
    speckle = _speckle(offsets, count) & (count >= _FEWEST)
    x, y, z = offsets
    distances = (x * x).add_(y * y).add_(z * z).sqrt_().mul_(_STEPS).floor_()
    return speckle | (distances > _reach(distances.masked_fill(speckle, 0), count))


def _speckle(offsets: list[Tensor], count: Tensor) -> Tensor:
    """Which points have too little company."""
    side = (_SPACINGS * count.float() ** (-1 / 3)).clamp_min(_NARROWEST)
    x, y, z = ((axis / side).floor_() for axis in offsets)
    cells = x.mul_(_SIDE).add_(y).mul_(_SIDE).add_(z).long() & _LAST_CELL
    counts = torch.zeros(_SIDE**3).scatter_add_(0, cells, torch.ones_like(x))
    company = counts.index_select(0, cells)
    doubtful = rows_where(company <= company.min().clamp_min(_COMPANY - 1))
    return company.scatter_(0, doubtful, counts[(cells[doubtful, None] + _AROUND) & _LAST_CELL].sum(1)) < _COMPANY


def _reach(distances: Tensor, count: Tensor) -> Tensor:
    """The distance at which the object ends: at the innermost wide gap that has few points beyond it."""
    distances = torch.cat([distances, torch.full((1,), _STEPS)])
    outer = -(-distances.index_select(0, rows_where(distances >= _STEPS)).long()).sort().values.float()
    before = torch.cat([outer[:1], outer])[:-1]
    most = (count * _CLUMP_SHARE).clamp_min(_CLUMP_POINTS).minimum(count / _FEWEST)
    follows_gap = (before > _GAP * outer) & (torch.arange(outer.shape[0]) <= most)
    return outer.where(follows_gap, outer[0]).min()
