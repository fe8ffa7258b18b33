"""The *views* of a subset, which are what a network sees. All of this is traced for export.

Training draws them at random; prediction cuts the subset, which is already shuffled, into consecutive ones. So both
see the same density. An *even* view keeps the farthest points of a larger draw, and so has no chance gaps or clumps.
"""

import torch
from torch import Tensor

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.sampling.geometry import centred, estimate_normals, principal_turn, turn
from pointweave.tracing import count_of

_CANDIDATES = 3  # For each point of an even view. More would cost time, and leave less to chance in training.


def view_rows(size: int | Tensor, points: int, views: int = 1, first: int | Tensor = 0) -> Tensor:
    """The subset's rows (views, points) that each view from the `first` on takes. A short subset is repeated evenly."""
    return ((torch.arange(views * points) + first * points) % size).view(views, points)


def candidate_count(points: int, settings: Preprocessing) -> int:
    """How many rows are drawn for a view of so many `points`."""
    return points * _CANDIDATES if settings.even else points


def evened(rows: Tensor, subsets: Tensor, points: int) -> Tensor:
    """Of candidate `rows` (B, M) in `subsets` (B, N, channels), those (B, points) that lie farthest apart.

    Repeated rows come last, and in their order.
    """
    if rows.shape[1] == points:
        return rows
    return rows.gather(1, ops.farthest_point_sample(ops.take(subsets[..., :3], rows), points))


def reframed(views: Tensor, settings: Preprocessing) -> Tensor:
    """Even views (B, N, channels) about their own centres. A scan's centre is drawn toward where it is densest."""
    if not settings.even:
        return views
    points, radii = centred(views[..., :3])
    if settings.radius is None:
        points = points / radii[:, None, None]
    return torch.cat([points, views[..., 3:]], -1)


def cut_views(subset: Tensor, settings: Preprocessing, views: int = 1, first: int | Tensor = 0) -> Tensor:
    """The views (views, points, channels) that a prediction takes, from the `first` on."""
    rows = view_rows(count_of(subset), candidate_count(settings.points, settings), views, first)
    return reframed(subset[evened(rows, subset.expand(views, -1, -1), settings.points)], settings)


def with_normals(subset: Tensor, settings: Preprocessing) -> Tensor:
    """Estimated normals, if the model takes them, show its network detail that a sparser view has lost."""
    if not settings.estimate_normals:
        return subset
    return torch.cat([subset[:, :3], estimate_normals(subset[None, :, :3])[0], subset[:, 3:]], 1)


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
