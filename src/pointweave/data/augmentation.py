"""Random changes that leave an object what it is."""

import math

import torch
from torch import Tensor

from pointweave.config import Recipe


def rotations(count: int, kind: str, random: torch.Generator) -> Tensor:
    """(count, 3, 3): no turn, any turn about Z, or any turn at all, each equally likely."""
    # A normal quaternion is a uniform rotation; with two parts zeroed, a uniform one about Z.
    kept = torch.tensor({"none": [1, 0, 0, 0], "up": [1, 0, 0, 1], "any": [1, 1, 1, 1]}[kind])
    w, x, y, z = torch.nn.functional.normalize(torch.randn(count, 4, generator=random) * kept).unbind(1)
    zero = torch.zeros(count)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], 1).view(count, 3, 3)
    return torch.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross


def augment(views: Tensor, recipe: Recipe, random: torch.Generator) -> Tensor:
    """Stretch, turn and jitter upright views (B, N, channels). Normals stay unit and perpendicular to the surface."""
    count = len(views)
    turn = rotations(count, recipe.rotation, random)
    stretch = ((torch.rand(count, 1, 3, generator=random) * 2 - 1) * math.log(recipe.stretch or 1)).exp()
    points, rest = views[..., :3], views[..., 3:]
    points = points * stretch @ turn + recipe.jitter * torch.randn(points.shape, generator=random)
    if "normals" not in recipe.features:
        return torch.cat([points, rest], -1)
    normals = torch.nn.functional.normalize(rest[..., :3] / stretch @ turn, dim=-1)
    return torch.cat([points, normals, rest[..., 3:]], -1)
