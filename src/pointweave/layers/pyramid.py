"""A scene on grids of doubling size, with each level's neighbourhoods and the shape of each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pointweave import ops

SHAPE_WIDTH = 8
_REACH = 3.0  # Of a neighbourhood, in cells.
_CHILDREN, _CHILD_REACH = 8, 1.0
_WINDOW_POINTS, _WINDOW_SPACING, _WINDOW_REACH = 64, 4, 6.0
_FLAT = 1e-4  # In square cells: less variance than this is noise.


class Level(NamedTuple):
    """One point for each occupied cell of a grid. All of a batch's clouds lie side by side, as one."""

    points: Tensor  # (1, M, 3), in cells of this level
    neighbours: Tensor  # (1, M, k)
    shape: Tensor  # (1, M, SHAPE_WIDTH), of each neighbourhood
    lean: Tensor  # (1, M, 3): from each point to the middle of its neighbourhood
    parents: Tensor  # (1, N, 1): the cell that holds each point of the level below, or of the cloud
    children: Tensor | None  # (1, M, 8): the nearest points of the level below
    windows: Tensor | None  # (W, 64): overlapping groups of points, which attention takes one at a time

    def to(self, device: torch.device) -> "Level":
        return Level(*(None if values is None else values.to(device) for values in self))  # type: ignore[arg-type]


def side_by_side(points: Tensor, depth: int) -> Tensor:
    """Clouds (B, N, 3) as one (1, B * N, 3), too far apart to see each other, each on its grids as it was."""
    if len(points) == 1:
        return points
    widest = _WINDOW_SPACING * 2 ** (depth - 1)
    low, high = points[..., 0].aminmax()
    stride = ((high - low) / widest).ceil().add(3) * widest
    shifts = torch.arange(len(points), device=points.device) - len(points) // 2
    return (points + stride * shifts[:, None, None] * points.new_tensor([1, 0, 0])).flatten(0, 1)[None]


@torch.no_grad()
def build_pyramid(points: Tensor, features: Tensor, k: int, windowed: Sequence[bool]) -> tuple[list[Level], Tensor]:
    """A level for each of `windowed`, from `points` (1, N, 3) in cells, and each first cell's mean of `features`.

    It is worked out on the host, whose kernels need no matrix of distances.
    """
    device = points.device
    levels: list[Level] = []
    with torch.autocast("cpu", enabled=False):
        voxels = ops.grid_subsample(points.cpu(), 1)
        means = ops.pool_voxels(features.cpu(), voxels)
        for has_windows in windowed:
            children = None
            if levels:
                voxels = ops.grid_subsample(below := levels[-1].points / 2, 1)
                children = ops.neighbourhoods(voxels.points, below, _CHILD_REACH, _CHILDREN)
            own = voxels.points
            neighbours = ops.neighbourhoods(own, own, _REACH, k)
            spread = ops.spread(own, neighbours)[0]
            shape, lean = describe_shape(spread).T[None].contiguous(), spread[:3].T[None]
            windows = _windows(own) if has_windows else None
            levels.append(Level(own, neighbours, shape, lean, voxels.indices[..., None], children, windows))
    return [level.to(device) for level in levels], means.to(device)


def _windows(points: Tensor) -> Tensor:
    middles = ops.grid_subsample(points, _WINDOW_SPACING).points
    return ops.neighbourhoods(middles, points, _WINDOW_REACH, _WINDOW_POINTS)[0]


def describe_shape(spread: Tensor) -> Tensor:
    """(SHAPE_WIDTH, M) from `ops.spread`'s (9, M). No turn about the vertical changes them.

    They tell what a covariance's eigenvalues and normal do, without solving for those: its adjugate is nearly the
    normal's outer product, times the product of the two larger eigenvalues.
    """
    x, y, z, xx, yy, zz, xy, xz, yz = spread
    xx, yy, zz = xx + _FLAT, yy + _FLAT, zz + _FLAT
    trace = xx + yy + zz
    nxx, nyy, nzz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    nxy, nxz, nyz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    area = (nxx + nyy + nzz).clamp_min(_FLAT**2)
    variance_across = ((xx * nxx + xy * nxy + xz * nxz) / area).clamp_min(_FLAT / 4)
    size = trace.sqrt()
    breadth = area.sqrt() / trace  # 0 along a wire.
    roughness = variance_across.log() / 4 + 1
    level = nzz / area  # The square of the normal's upward part.
    below_plane = (nxz * x + nyz * y + nzz * z) / area
    return torch.stack([size, breadth, roughness, level, (zz / trace).sqrt(), below_plane, z, torch.hypot(x, y)])
