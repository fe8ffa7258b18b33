"""From a cloud to what the network sees, in the same way for training and prediction.

The network sees *views* of a cloud's pool. Training draws them at random; prediction cuts the pool, which is already
shuffled, into consecutive ones. So both see the same density. The functions on tensors are also traced for export.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointweave import ops
from pointweave.config import UPRIGHT, Preprocessing
from pointweave.data.geometry import estimate_normals, principal_turn, turn
from pointweave.data.label_ids import labels_of, usable_rows
from pointweave.data.pools import Drawn, draw_pool, pool_size
from pointweave.errors import PointweaveError
from pointweave.io import Cloud, sample_surface

_DETAILED_SAMPLES = 32  # Times the pool's size: the samples of a mesh among which detail is sought.
_BRIGHTER, _DARKER = 3, 8  # Intensity that is this far outside what a model has learnt is on another scale.
_FARTHEST = 100  # In radii. A stray beyond is labelled as if it were there, as float32 could not square its distance.


def turn_upright(vectors: Tensor, up: str) -> Tensor:
    """Rotate so that `up` becomes Z."""
    if up == "z":
        return vectors
    return torch.stack([vectors[..., axis] * sign for axis, sign in zip(*UPRIGHT[up], strict=True)], -1)


def pool_of(points: Tensor, features: Sequence[Tensor], settings: Preprocessing, up: str) -> Drawn:
    """`draw_pool` for finite points as the user has them, with their float32 values (N, width) of each feature."""
    points = turn_upright(points, up)
    if not settings.features:
        return draw_pool(points, settings)
    columns = list(features)
    if "normals" in settings.features:
        columns[0] = torch.nn.functional.normalize(turn_upright(columns[0].nan_to_num(0, 0, 0), up))
    rest = torch.cat(columns, 1)
    # Among points in one place, the features decide the order, not the file.
    order = (rest.nan_to_num(0, 0, 0) * torch.arange(2, 2 + rest.shape[1]).sqrt()).sum(1).argsort(stable=True)
    drawn = draw_pool(points.index_select(0, order), settings)
    rows = order[drawn.rows]
    return drawn._replace(rows=rows, pool=torch.cat([drawn.pool, _without_gaps(rest[rows])], 1))


def _without_gaps(values: Tensor) -> Tensor:
    """A missing value becomes the mean of its channel. Zero would be a value like any other."""
    known = values.isfinite()
    return values.where(known, values.where(known, 0).sum(0) / known.sum(0).clamp_min(1))


def intensity_level(pool: Tensor) -> Tensor:
    return pool[:, -1].abs().mean()


def has_known_intensity(pool: Tensor, settings: Preprocessing) -> Tensor:
    """Whether the pool's intensity, if the model takes any, is on the scale that it has learnt."""
    if settings.intensity_levels is None:
        return torch.tensor(True)
    (darkest, brightest), level = settings.intensity_levels, intensity_level(pool)
    return (level >= darkest / _DARKER) & (level <= brightest * _BRIGHTER)


def carry(values: Tensor, pool: Tensor, points: Tensor, centre: Tensor, radius: Tensor | float, up: str) -> Tensor:
    """Interpolate `values` (P, C) from a pool to finite `points` (N, 3) as the user has them."""
    placed = ((turn_upright(points, up) - centre) / radius).clamp(-_FARTHEST, _FARTHEST)
    return ops.interpolate(values[None], pool[None, :, :3], placed.float()[None])[0]


@dataclass(frozen=True)
class Prepared:
    surface: Cloud  # The cloud itself, or samples of a mesh.
    rows: np.ndarray  # (P,): where in the surface the pool comes from
    pool: Tensor  # (P, channels)
    centre: Tensor
    own_radius: float  # In the cloud's unit.
    settings: Preprocessing

    @property
    def radius(self) -> float:
        """In the model's unit."""
        return self.own_radius * self.settings.units_in(self.surface.unit)

    @property
    def labels(self) -> np.ndarray | None:
        """Of the surface's points."""
        return labels_of(self.surface, self.settings)

    def spread(self, values: Tensor, cloud: Cloud) -> Iterator[tuple[Tensor, Tensor]]:
        """Carry `values` (P, C) from the pool to the cloud's usable points: some rows at a time, with their values."""
        up = self.settings.up_of(cloud.up)
        for rows in torch.from_numpy(usable_rows(cloud, self.settings)).split(2**22 // max(values.shape[1], 16)):
            some = torch.from_numpy(cloud.lengths.take(rows.numpy(), 0))
            yield rows, carry(values, self.pool, some, self.centre, self.own_radius, up)


def features_of(cloud: Cloud, names: Sequence[str], rows: np.ndarray, origin: object) -> list[Tensor]:
    if lacking := [name for name in names if getattr(cloud, name) is None]:
        raise PointweaveError(f"{origin}: has no {lacking[0]}, or only zeros, and the model takes it as input")
    columns = (np.asarray(getattr(cloud, name), np.float32).take(rows, 0) for name in names)
    return [torch.from_numpy(values).reshape(len(rows), -1) for values in columns]


def surface_of(cloud: Cloud, settings: Preprocessing) -> Cloud:
    if not cloud.is_mesh:
        return cloud
    return sample_surface(cloud, pool_size(settings) * (_DETAILED_SAMPLES if settings.detail else 1))


def prepare(cloud: Cloud, settings: Preprocessing, origin: object) -> Prepared:
    """Draw a cloud's pool. `origin` names it in errors."""
    surface = surface_of(cloud, settings)
    if not len(usable := usable_rows(surface, settings)):
        raise PointweaveError(f"{origin}: has no point to go by: each lacks a coordinate, or is withheld or noise")
    points = torch.from_numpy(surface.lengths.take(usable, 0))
    features = features_of(surface, settings.features, usable, origin)
    rows, pool, centre, radius = pool_of(points, features, settings, settings.up_of(cloud.up))
    if settings.intensity_levels and not has_known_intensity(pool, settings):
        raise PointweaveError(
            f"{origin}: its intensity runs from {pool[:, -1].min():.3g} to {pool[:, -1].max():.3g}, but the model has "
            f"learnt intensity from 0 to {settings.intensity:.3g}; bring it to that scale"
        )
    return Prepared(surface, usable[rows.numpy()], pool, centre, float(radius), settings)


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
