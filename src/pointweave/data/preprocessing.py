"""From a cloud to what the network sees, in the same way for training and prediction.

A cloud becomes a *pool*: at most a few thousand distinct points, in the unit sphere, in an order that depends only
on the set of points. The network sees *views* of the pool. Training draws them at random; prediction cuts the
pool, which is already shuffled, into consecutive ones. So both see the same density.

The functions on tensors are also traced for export, with a free point count: `len` or an `if` on it would freeze it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.data.geometry import estimate_normals, principal_turn, turn
from pointweave.errors import PointweaveError
from pointweave.io import Cloud, finite_rows, sample_surface

_GRID = 2**20 - 1  # Steps from the middle of a cloud to its side: three signed coordinates fill one sort key.
_PRIME = 2**31 - 1
_TINY = torch.tensor(1e-300, dtype=torch.float64)  # The exporter would round a plain number to float32's zero.


def pool_size(settings: Preprocessing) -> int:
    return max(4096, 2 * settings.points)


def turn_upright(vectors: Tensor, up: str) -> Tensor:
    """Rotate so that `up` becomes Z."""
    if up == "z":
        return vectors
    x, y, z = vectors.unbind(-1)
    return torch.stack([x, -z, y] if up == "y" else [-z, y, x], -1)


@lru_cache(16)
def _shuffled(count: int) -> Tensor:
    """A fixed permutation with no pattern to it, so that views of a regular grid are not stripes."""
    hashed = (torch.arange(count) * 1_103_515_245 + 12_345) % _PRIME
    return (hashed * hashed % _PRIME).argsort(stable=True)


def _distinct(cells: Tensor) -> Tensor:
    """The first row in each cell, in the cells' order. Copies of a point would crowd out its true neighbours."""
    x, y, z = cells.long().unbind(1)
    keys, rows = (x * 2**42 + y * 2**21 + z).sort(stable=True)
    firsts = (keys != torch.cat([keys[:1] - 1, keys])[:-1]).nonzero()[:, 0]
    return rows[firsts]


def _thin(cells: Tensor, rows: Tensor, size: int) -> Tensor:
    """At most `size` of the rows. Farthest points even out a scan's density. Their set is steadier than their order."""

    def sample(cells: Tensor, rows: Tensor) -> Tensor:
        count = min(rows.shape[0], size)
        return rows[ops.farthest_point_sample(cells.float()[None, rows], count)[0].sort().values]

    return torch.cond(rows.shape[0] > size, sample, lambda _, rows: rows.clone(), (cells, rows))


def draw_pool(points: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From finite float64 points (N, 3): the pool's rows, its float32 coordinates, and its centre and radius."""
    low, high = points.amin(0) / 2, points.amax(0) / 2
    middle, step = low + high, ((high - low).max() / _GRID).maximum(_TINY)
    # On a grid, the rounding that comes with another unit or origin is gone before it can change a choice.
    cells = (points - middle).div_(step).round_()
    rows = _thin(cells, _distinct(cells), size)
    shuffled = _shuffled.__wrapped__ if torch.compiler.is_exporting() else _shuffled  # A free count is no key.
    rows = rows[shuffled(rows.shape[0])]
    pool = cells[rows]
    centre = pool.mean(0)
    radius = (pool - centre).norm(dim=1).max().clamp_min(1)
    return rows, ((pool - centre) / radius).float(), middle + centre * step, radius * step


def pool_of(
    points: Tensor, features: Sequence[Tensor], settings: Preprocessing
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`draw_pool` for finite points as the user has them, with their float32 values (N, width) of each feature."""
    points = turn_upright(points, settings.up)
    if not settings.features:
        return draw_pool(points, pool_size(settings))
    columns = [values.nan_to_num(0, 0, 0) for values in features]
    if "normals" in settings.features:
        columns[0] = torch.nn.functional.normalize(turn_upright(columns[0], settings.up))
    rest = torch.cat(columns, 1)
    # Among points in one place, the features decide the order, not the file.
    order = (rest * torch.arange(2, 2 + rest.shape[1]).sqrt()).sum(1).argsort(stable=True)
    chosen, pool, centre, radius = draw_pool(points.index_select(0, order), pool_size(settings))
    return order[chosen], torch.cat([pool, rest[order[chosen]]], 1), centre, radius


def carry(values: Tensor, pool: Tensor, points: Tensor, centre: Tensor, radius: Tensor | float, up: str) -> Tensor:
    """Interpolate `values` (P, C) from a pool to finite `points` (N, 3) as the user has them."""
    placed = (turn_upright(points, up) - centre) / radius
    return ops.interpolate(values[None], pool[None, :, :3], placed.float()[None])[0]


@dataclass(frozen=True)
class Prepared:
    surface: Cloud  # The cloud itself, or samples of a mesh.
    rows: np.ndarray  # (P,): where in the surface the pool comes from
    pool: Tensor  # (P, channels)
    centre: Tensor
    radius: float
    up: str

    def spread(self, values: Tensor, points: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        """Carry `values` (P, C) from the pool to the file's finite `points`: some rows at a time, with their values."""
        for rows in torch.from_numpy(finite_rows(points)).split(2**22 // max(values.shape[1], 16)):
            some = torch.from_numpy(points.take(rows.numpy(), 0))
            yield rows, carry(values, self.pool, some, self.centre, self.radius, self.up)


def _feature(cloud: Cloud, name: str, rows: np.ndarray, origin: object) -> Tensor:
    if (values := getattr(cloud, name)) is None:
        raise PointweaveError(f"{origin}: has no {name}, which the model takes as input")
    return torch.from_numpy(np.asarray(values, np.float32).take(rows, 0)).reshape(len(rows), -1)


def prepare(cloud: Cloud, settings: Preprocessing, origin: object) -> Prepared:
    """Draw a cloud's pool. `origin` names it in errors."""
    surface = sample_surface(cloud, pool_size(settings)) if cloud.is_mesh else cloud
    usable = finite_rows(surface.points)
    if not len(usable):
        raise PointweaveError(f"{origin}: has no point whose coordinates are all numbers")
    features = [_feature(surface, name, usable, origin) for name in settings.features]
    chosen, pool, centre, radius = pool_of(torch.from_numpy(surface.points.take(usable, 0)), features, settings)
    return Prepared(surface, usable[chosen.numpy()], pool, centre, float(radius), settings.up)


def view_rows(size: int | Tensor, points: int, views: int = 1, first: int | Tensor = 0) -> Tensor:
    """The pool's rows (views, points) that each view from the `first` on takes. A short pool is repeated evenly."""
    return ((torch.arange(views * points) + first * points) % size).view(views, points)


def with_normals(pool: Tensor, settings: Preprocessing) -> Tensor:
    """Estimated normals, if the model takes them, show its network detail of the pool that a sparser view has lost."""
    if not settings.estimate_normals:
        return pool
    return torch.cat([pool[:, :3], estimate_normals(pool[:, :3]), pool[:, 3:]], 1)


def to_model_units(views: Tensor, radii: Tensor, settings: Preprocessing) -> Tensor:
    """Turn and scale views (B, N, channels), of clouds with the given radii (B,), as the model learnt them."""
    if settings.align:
        with torch.autocast(views.device.type, enabled=False):
            views = turn(views, principal_turn(views[..., :3]), settings.has_normals)
    points, rest = views[..., :3], views[..., 3:]
    if settings.radius is not None:
        points = points * (radii / settings.radius)[:, None, None]
    if "intensity" in settings.features:
        rest = torch.cat([rest[..., :-1], rest[..., -1:] / settings.intensity], -1)
    heights = [points[..., 2:] - points[..., 2:].amin(1, keepdim=True)] if settings.height else []
    return torch.cat([points, rest, *heights], -1)
