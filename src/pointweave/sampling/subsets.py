"""Drawing a cloud's *subset*: at most a few thousand distinct points, in the unit sphere, with no strays among them.

Its order depends only on the set of points. All of this is also traced for export.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.sampling.detail import find_detail
from pointweave.sampling.strays import bounds_of, find_strays
from pointweave.tracing import assume, count_of, rows_where

_GRID = 2**20 - 1  # Steps from the middle of a cloud to its side: three signed coordinates fill one sort key.
_PRIME = 2**31 - 1
_STEADY = 256  # Steps of the grid. A lot goes by a place this coarse, which rounding seldom changes.
_TINY = torch.tensor(1e-300, dtype=torch.float64)  # The exporter would round a plain number to float32's zero.


class Drawn(NamedTuple):
    rows: Tensor  # (P,): where the subset comes from
    subset: Tensor  # (P, 3), float32
    centre: Tensor
    radius: Tensor


class _Grid(NamedTuple):
    """On a grid, the rounding that comes with another unit or origin is gone before it can change a choice."""

    cells: Tensor  # (M, 3): those that hold a point, sorted. Copies of a point would crowd out its true neighbours.
    rows: Tensor  # (M,): the first point in each
    order: Tensor  # (N,): all points, cell by cell
    is_first: Tensor  # (N,): in that order
    middle: Tensor
    step: Tensor


def subset_size(settings: Preprocessing) -> int:
    return max(4096, 2 * settings.points)


def draw_subset(points: Tensor, settings: Preprocessing, *, among_all: bool = False) -> Drawn:
    """From finite float64 points (N, 3). With `among_all` every point is a candidate, as in format 1."""
    grid = _snap(points, points.amin(0), points.amax(0)) if settings.keep_strays else _without_strays(points)
    cells, size = grid.cells.float(), subset_size(settings)
    picks = _thin_to_detail(cells, size) if settings.detail else _thin(cells, size, among_all)
    shuffled = _shuffled.__wrapped__ if torch.compiler.is_exporting() else _shuffled  # A free count is no key.
    picks = picks[shuffled(picks.shape[0])]
    subset = grid.cells[picks]
    centre = subset.mean(0)
    radius = (subset - centre).norm(dim=1).max().clamp_min(1)
    subset = ((subset - centre) / radius).float()
    return Drawn(grid.rows[picks], subset, grid.middle + centre * grid.step, radius * grid.step)


def _snap(points: Tensor, low: Tensor, high: Tensor) -> _Grid:
    middle = low / 2 + high / 2
    step = ((high / 2 - low / 2).max() / _GRID).maximum(_TINY)
    cells = (points - middle).div_(step).round_().clamp_(-_GRID, _GRID)
    x, y, z = cells.long().unbind(1)
    keys, order = (x * 2**42 + y * 2**21 + z).sort(stable=True)
    is_first = keys != torch.cat([keys[:1] - 1, keys])[:-1]
    rows = order[rows_where(is_first)]
    return _Grid(cells.index_select(0, rows), rows, order, is_first, middle, step)


def _without_strays(points: Tensor) -> _Grid:
    """The grid is laid again over the object alone, so that the subset is just what it would be with no strays."""
    grid = _snap(points, *bounds_of(points))
    strays = find_strays(grid.cells.float())
    if not torch.compiler.is_exporting() and not strays.any():
        return grid
    kept = grid.order[rows_where(~strays[grid.is_first.cumsum(0) - 1])]
    points = points.index_select(0, kept)
    grid = _snap(points, *bounds_of(points))
    return grid._replace(rows=kept[grid.rows])


def _thin(cells: Tensor, size: int, among_all: bool) -> Tensor:
    """At most `size` of the rows. Farthest points even out a scan's density. Their set is steadier than their order."""

    def sample(cells: Tensor) -> Tensor:
        return _farthest(cells, size, among_all).sort().values

    return torch.cond(cells.shape[0] > size, sample, lambda cells: torch.arange(cells.shape[0]), (cells,))


def _thin_to_detail(cells: Tensor, size: int) -> Tensor:
    """Half of the rows from all over, and half from where the cloud is least flat."""
    fine = rows_where(find_detail(cells))
    picks = torch.cat([_farthest(cells, size // 2), fine[_farthest(cells[fine], size // 2)]])
    is_picked = torch.zeros_like(cells[:, 0]).index_fill(0, picks, 1) > 0
    return rows_where(is_picked | (count_of(cells) <= size))


def _farthest(cells: Tensor, most: int, among_all: bool = False) -> Tensor:
    rows = torch.arange(cells.shape[0]) if among_all else _candidates(cells, most)
    count = min(rows.shape[0], most)
    assume(count >= 1)
    assume(count <= rows.shape[0])
    return rows[ops.farthest_point_sample(cells.index_select(0, rows)[None], count)[0]]


def _candidates(cells: Tensor, count: int) -> Tensor:
    """Enough rows to pick `count` from, as an exported file has no tree and measures all of them for every pick.

    They are a random sample, and one point of each coarse cell, so that what is sparse stays.
    """
    x, y, z = (cells.mT.contiguous() + _GRID).div_(_STEADY).long()
    lots = (x * 73_856_093 + y * 19_349_663 + z * 83_492_791).bitwise_and_(_PRIME)
    lots = (lots * lots % _PRIME).float()
    side = round(0.75 * math.sqrt(count))  # A usual surface then passes through twice `count` cells.
    width = 2 * _GRID // _STEADY // side + 1
    coarse = (x // width * side + y // width) * side + z // width
    least = torch.full((side**3,), torch.inf).scatter_reduce_(0, coarse, lots, "amin")
    return rows_where((lots == least.index_select(0, coarse)) | (lots * count_of(cells) <= 2.0 * count * _PRIME))


@lru_cache(16)
def _shuffled(count: int) -> Tensor:
    """A fixed permutation with no pattern to it, so that views of a regular grid are not stripes."""
    hashed = (torch.arange(count) * 1_103_515_245 + 12_345) % _PRIME
    return (hashed * hashed % _PRIME).argsort(stable=True)
