"""Random changes that leave an object what it is. All of it runs on the views' device, with no copy from the host."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.config import Resolved
from pointweave.sampling.geometry import turn


def deform(views: Tensor, stretch: Tensor, rotations: Tensor | None, has_normals: bool) -> Tensor:
    """Scale each axis of views (..., N, channels), then rotate. Normals stay unit and perpendicular to the surface."""
    vectors = [views[..., :3] * stretch]
    if has_normals:
        vectors.append(F.normalize(views[..., 3:6] / stretch, dim=-1))
    views = torch.cat([*vectors, views[..., 3 * len(vectors) :]], -1)
    return views if rotations is None else turn(views, rotations, has_normals)


def random_rotations(count: int, recipe: Resolved, device: torch.device) -> Tensor:
    """(count, 3, 3), built from an X axis and a Z axis that are drawn evenly, or evenly among the coordinate axes."""
    axes = torch.eye(3, device=device)
    square = torch.rand(count, 1, device=device) < recipe.right_angles

    def direction(vectors: Tensor) -> Tensor:
        return F.normalize(torch.where(square, vectors * axes[vectors.abs().argmax(1)], vectors))

    x, z = torch.randn(2, count, 3, device=device)
    z = direction(z) if recipe.rotation == "any" else axes[2].expand(count, 3)
    x = direction(x - z * (x * z).sum(1, keepdim=True))
    return torch.stack([x, torch.linalg.cross(z, x), z], 1)


def augment(views: Tensor, recipe: Resolved, has_normals: bool) -> Tensor:
    """Stretch, turn, shift and jitter upright views (B, N, channels)."""
    count = len(views)
    most = recipe.stretch
    rotations = None if recipe.rotation == "none" else random_rotations(count, recipe, views.device)
    views = deform(views, views.new_empty(count, 1, 3).uniform_(1 / most, most), rotations, has_normals)
    shift = views.new_empty(count, 1, 3).uniform_(-recipe.shift, recipe.shift)
    views[..., :3] += shift + recipe.jitter * torch.randn_like(views[..., :3])
    return views


def mix(views: Tensor, kept: int) -> Tensor:
    """Cut each view with a plane, keep `kept` points on one side, and put the view before it on the other."""
    across = torch.randn_like(views[:, :1, :3])

    def in_order(x: Tensor) -> Tensor:
        return x.take_along_dim((x[..., :3] * across).sum(-1, keepdim=True).argsort(1), 1)

    return torch.cat([in_order(views)[:, :kept], in_order(views.roll(1, 0))[:, kept:]], 1)
