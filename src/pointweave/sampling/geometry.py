"""Directions that follow from the points alone: the surface's normals, and a cloud's principal axes.

Eigenvectors come from matrix powers, because `eigh` waits for a GPU and ONNX lacks it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave import ops

_PLANE, _BULGE = 8, 32  # The neighbours that give a normal its line, and its side.
_OUTWARD = 0.03  # Where the surface is flat, the side away from the cloud's centre wins.
_UNSURE = 1e-3  # In radii. Where neither side leads by more, the normal fades and does not flip with rounding.


def _unit_trace(matrices: Tensor) -> Tensor:
    return matrices / (matrices[:, :1, :1] + matrices[:, 1:2, 1:2] + matrices[:, 2:, 2:]).clamp_min(1e-12)


def adjugate_of(covariances: Tensor) -> Tensor:
    """For (..., 3, 3). It has the same eigenvectors, ranked in reverse."""
    return torch.linalg.cross(covariances.roll(-1, -2), covariances.roll(1, -2))


def _leading_projection(matrices: Tensor, squarings: int) -> Tensor:
    """Onto the first eigenvector of each covariance (B, 3, 3)."""
    matrices = _unit_trace(matrices)
    for _ in range(squarings):
        matrices = _unit_trace(matrices @ matrices)
    return matrices


def estimate_normals(points: Tensor, lengths: Tensor | None = None) -> Tensor:
    """For centred points (B, P, 3): each one's direction of least spread, facing the way that the surface bulges."""
    near = ops.take(points, ops.knn(points, points, _BULGE, lengths=lengths)).flatten(0, 1)
    patch = near[:, :_PLANE] - near[:, :_PLANE].mean(1, keepdim=True)
    spread = _unit_trace(patch.mT @ patch) + 1e-3 * torch.eye(3, device=points.device)
    rows = points.flatten(0, 1)
    outward = rows - near.mean(1) + _OUTWARD * rows
    return F.normalize((_leading_projection(adjugate_of(spread), 4) * outward[:, None]).sum(-1), eps=_UNSURE).view_as(
        points
    )


def centred(points: Tensor) -> tuple[Tensor, Tensor]:
    """Clouds (B, N, 3) about their means, and their radii (B,), which are never zero."""
    points = points - points.mean(1, keepdim=True)
    return points, points.norm(dim=-1).amax(1).clamp_min(1e-6)


def turn(views: Tensor, rotations: Tensor, has_normals: bool) -> Tensor:
    """Rotate the points of views (..., N, channels), and the normals that follow them."""
    vectors = [views[..., start : start + 3] @ rotations for start in ((0, 3) if has_normals else (0,))]
    return torch.cat([*vectors, views[..., 3 * len(vectors) :]], -1)


def _longest_axis(points: Tensor, tie_break: Tensor) -> Tensor:
    """(B, 1, 3) for centred points (B, N, 3), towards the end that reaches out farther."""
    skew = (points * points.square().sum(-1, keepdim=True)).mean(1, keepdim=True)
    return F.normalize((skew + tie_break) @ _leading_projection(points.mT @ points, 8), dim=-1)


def principal_turn(points: Tensor) -> Tensor:
    """The rotations (B, 3, 3) that take the longest axis of each cloud (B, N, 3) to Z, and its next to X."""
    points = points - points.mean(1, keepdim=True)
    tie_breaks = 1e-5 * torch.arange(6, device=points.device).add(1.0).sin()  # For shapes that are exactly symmetric.
    z = _longest_axis(points, tie_breaks[:3])
    x = _longest_axis(points - (points * z).sum(-1, keepdim=True) * z, tie_breaks[3:])
    y = F.normalize(torch.linalg.cross(z, x), dim=-1)  # On a line, x is only rounding, and need not be square to z.
    return torch.cat([torch.linalg.cross(y, z), y, z], 1).mT
