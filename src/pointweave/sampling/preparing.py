"""From a cloud as the user has it to its subset, in the same way for training and prediction.

The functions on tensors are also traced for export.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.config.terms import UPRIGHT
from pointweave.errors import PointweaveError
from pointweave.io import Cloud, sample_surface
from pointweave.sampling.rows import labels_of, usable_rows
from pointweave.sampling.subsets import Drawn, draw_subset, subset_size

_DETAILED_SAMPLES = 32  # Times the subset's size: the samples of a mesh among which detail is sought.
_BRIGHTER, _DARKER = 3, 8  # Intensity that is this far outside what a model has learnt is on another scale.
_FARTHEST = 100  # In radii. A stray beyond is labelled as if it were there, as float32 could not square its distance.


def turn_upright(vectors: Tensor, up: str) -> Tensor:
    """Rotate so that `up` becomes Z."""
    if up == "z":
        return vectors
    return torch.stack([vectors[..., axis] * sign for axis, sign in zip(*UPRIGHT[up], strict=True)], -1)


def upright_features(features: Tensor, settings: Preprocessing, up: str) -> Tensor:
    """(N, channels) with its normals, if it starts with any, turned and of length 1."""
    if "normals" not in settings.features:
        return features
    normals = torch.nn.functional.normalize(turn_upright(features[:, :3].nan_to_num(0, 0, 0), up))
    return torch.cat([normals, features[:, 3:]], 1)


def subset_of(
    points: Tensor, features: Sequence[Tensor], settings: Preprocessing, up: str, *, among_all: bool = False
) -> Drawn:
    """`draw_subset` for finite points as the user has them, with their float32 values (N, width) of each feature."""
    points = turn_upright(points, up)
    if not settings.features:
        return draw_subset(points, settings, among_all=among_all)
    rest = upright_features(torch.cat(list(features), 1), settings, up)
    # Among points in one place, the features decide the order, not the file.
    order = (rest.nan_to_num(0, 0, 0) * torch.arange(2, 2 + rest.shape[1]).sqrt()).sum(1).argsort(stable=True)
    drawn = draw_subset(points.index_select(0, order), settings, among_all=among_all)
    rows = order[drawn.rows]
    return drawn._replace(rows=rows, subset=torch.cat([drawn.subset, _without_gaps(rest[rows])], 1))


def _without_gaps(values: Tensor) -> Tensor:
    """A missing value becomes the mean of its channel. Zero would be a value like any other."""
    known = values.isfinite()
    return values.where(known, values.where(known, 0).sum(0) / known.sum(0).clamp_min(1))


def intensity_level(subset: Tensor) -> Tensor:
    return subset[:, -1].abs().mean()


def has_known_intensity(subset: Tensor, settings: Preprocessing) -> Tensor:
    """Whether the subset's intensity, if the model takes any, is on the scale that it has learnt."""
    if settings.intensity_levels is None:
        return torch.tensor(True)
    (darkest, brightest) = settings.intensity_levels
    level = intensity_level(subset)
    return (level >= darkest / _DARKER) & (level <= brightest * _BRIGHTER)


def place(points: Tensor, centre: Tensor, radius: Tensor | float, up: str) -> Tensor:
    """Finite `points` (N, 3) as the user has them, in the frame of their cloud's subset."""
    return ((turn_upright(points, up) - centre) / radius).clamp(-_FARTHEST, _FARTHEST).float()


@dataclass(frozen=True)
class Prepared:
    surface: Cloud  # The cloud itself, or samples of a mesh.
    rows: np.ndarray  # (P,): where in the surface the subset comes from
    subset: Tensor  # (P, channels)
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


def features_of(cloud: Cloud, names: Sequence[str], rows: np.ndarray, origin: object) -> list[Tensor]:
    if lacking := [name for name in names if getattr(cloud, name) is None]:
        raise PointweaveError(f"{origin}: has no {lacking[0]}, or only zeros, and the model takes it as input")
    columns = (np.asarray(getattr(cloud, name), np.float32).take(rows, 0) for name in names)
    return [torch.from_numpy(values).reshape(len(rows), -1) for values in columns]


def surface_of(cloud: Cloud, settings: Preprocessing) -> Cloud:
    if not cloud.is_mesh:
        return cloud
    return sample_surface(cloud, subset_size(settings) * (_DETAILED_SAMPLES if settings.detail else 1))


@ops.giving_way()
def prepare(cloud: Cloud, settings: Preprocessing, origin: object) -> Prepared:
    """Draw a cloud's subset. `origin` names it in errors."""
    surface = surface_of(cloud, settings)
    if not len(usable := usable_rows(surface, settings)):
        raise PointweaveError(f"{origin}: has no point to go by: each lacks a coordinate, or is withheld or noise")
    points = torch.from_numpy(surface.lengths.take(usable, 0))
    features = features_of(surface, settings.features, usable, origin)
    rows, subset, centre, radius = subset_of(points, features, settings, settings.up_of(cloud.up))
    if settings.intensity_levels and not has_known_intensity(subset, settings):
        least, most = subset[:, -1].aminmax()
        raise PointweaveError(
            f"{origin}: its intensity runs from {least:.3g} to {most:.3g}, but the model has learnt intensity "
            f"from 0 to {settings.intensity:.3g}; bring it to that scale"
        )
    return Prepared(surface, usable[rows.numpy()], subset, centre, float(radius), settings)
