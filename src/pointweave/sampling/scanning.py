"""What a scanner makes of whole shapes: one side of each, with some floor or wall, noise, and a part cut off.

Shapes are (B, N, channels), upright in the unit sphere. Nothing is removed from them: each row has a *weight*, which
says how likely it is to be drawn, and is 0 if it is not seen.
"""

import math
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.sampling.visibility import is_visible

_USUAL_AREA = 5.0  # Of a shape's surface. A patch of that area gets as many points as the shape.


class Scan(NamedTuple):
    """How each cloud is scanned. Each is (B,), and lengths are in radii."""

    heading: Tensor  # Of the scanner, as an angle from the X axis.
    elevation: Tensor
    steepness: Tensor  # A surface that recedes faster than this hides itself. With infinity, all sides are seen.
    floor: Tensor  # How far it reaches past the shape. With 0 there is none.
    wall: Tensor  # The same, behind the shape.
    cut: Tensor  # The share of the shape's extent that is lost.
    noise: Tensor  # The standard deviation of depth.

    @classmethod
    def at_random(cls, count: int, device: torch.device) -> Self:
        def between(least: float, most: float, share: float = 1.0, otherwise: float = 0.0) -> Tensor:
            values, draws = torch.rand(2, count, device=device)
            return (least + (most - least) * values).where(draws < share, otherwise)

        return cls(
            heading=between(0, 2 * math.pi),
            elevation=between(0, math.radians(65)),
            steepness=between(2, 5, share=0.9, otherwise=math.inf),
            floor=between(0.02, 0.7, share=0.5),
            wall=between(0.02, 0.5, share=0.12),
            cut=between(0, 0.3, share=0.2),
            noise=between(0, 0.015),
        )

    def axes(self) -> Tensor:
        """(B, 3, 3), whose columns point to the right of the picture, to its top, and away from the scanner."""
        level = torch.stack([self.heading.cos(), self.heading.sin(), torch.zeros_like(self.heading)], 1)
        toward = level * self.elevation.cos()[:, None] + F.pad(self.elevation.sin()[:, None], (2, 0))
        right = torch.stack([-level[:, 1], level[:, 0], level[:, 2]], 1)
        return torch.stack([right, torch.linalg.cross(toward, right), -toward], 2)


def scan(
    shapes: Tensor, weights: Tensor, how: Scan, has_normals: bool, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """The rows (B, 2N, channels) and their weights (B, 2N). The first N are the shape's, and the rest lie around it."""
    is_shape = weights > 0
    around, around_weights = _surroundings(shapes, is_shape, how, has_normals, generator)
    rows = torch.cat([shapes, around], 1)
    axes = how.axes()
    is_seen = is_visible(rows[..., :3] @ axes, is_shape, how.steepness)
    weights = torch.cat(
        [_cut(shapes[..., :3], weights * is_seen[:, : shapes.shape[1]], how.cut, generator), around_weights], 1
    )
    depth = torch.empty_like(weights).normal_(generator=generator) * how.noise[:, None]
    rows[..., :3] += depth[..., None] * axes[:, None, :, 2]
    return rows, weights * is_seen


def _bounds(values: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest (B, 1, C) of the `values` (B, N, C) in the rows (B, N) that count."""
    counts = counts[..., None]
    return values.where(counts, math.inf).amin(1, keepdim=True), values.where(counts, -math.inf).amax(1, keepdim=True)


def _cut(points: Tensor, weights: Tensor, share: Tensor, generator: torch.Generator | None) -> Tensor:
    along = points @ points.new_empty(len(points), 3, 1).normal_(generator=generator)
    first, last = _bounds(along, weights > 0)
    return weights * (along >= first.lerp(last, share[:, None, None]))[..., 0]


def _surroundings(
    shapes: Tensor, is_shape: Tensor, how: Scan, has_normals: bool, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """A floor under each shape and a wall behind it, with the colours and intensities of its points."""
    count, size = is_shape.shape

    def uniform(*shape: int) -> Tensor:
        return shapes.new_empty(count, *shape).uniform_(generator=generator)

    # The room is square to the shape, or askew. Its X axis points toward the scanner, more or less.
    squared = (how.heading / (math.pi / 2)).round() * (math.pi / 2)
    heading = squared.where(uniform() < 0.5, how.heading + uniform() - 0.5)
    right, up, away = how._replace(heading=heading, elevation=torch.zeros_like(heading)).axes().unbind(2)
    room = torch.stack([-away, right, up], 2)
    low, high = _bounds(shapes[..., :3] @ room, is_shape)
    margin = how.floor.maximum(how.wall)[:, None, None]
    start, stop = low - margin * (0.6 + 0.8 * uniform(1, 3)), high + margin * (0.6 + 0.8 * uniform(1, 3))
    start[..., 2] = low[..., 2]
    start[..., 0] = (low[..., 0] - 0.2 * uniform(1)).where(how.wall[:, None] > 0, start[..., 0])
    depth, width, height = (stop - start)[:, 0].unbind(1)
    floor_area, wall_area = width * depth * (how.floor > 0), width * height * (how.wall > 0)
    area = (floor_area + wall_area)[:, None]
    is_floor = uniform(size) * area < floor_area[:, None]
    normals = torch.stack([~is_floor, torch.zeros_like(is_floor), is_floor], -1).to(shapes.dtype)
    shares = uniform(size, 3)
    is_round = uniform(1) < 0.3
    is_in = ~(is_round & is_floor & ((shares[..., :2] - 0.5).norm(dim=-1) > 0.5))
    vectors = [start.lerp(stop, shares * (1 - normals)), *([normals] if has_normals else [])]
    sizes = is_shape.sum(1, keepdim=True)
    others = shapes[..., 3 * len(vectors) :].take_along_dim((uniform(size) * sizes).long()[..., None], 1)
    rows = torch.cat([*(own @ room.mT for own in vectors), others], -1)
    return rows, is_in * area / _USUAL_AREA * (0.5 + uniform(1)) * sizes / size
