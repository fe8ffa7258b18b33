"""Which points of a shape a scanner sees, from the points alone.

Points are (B, N, 3): across the picture, up it, and in depth. Lengths are in *cells*, which follow the points' spacing.
"""

import math

import torch
from torch import Tensor

from pointweave import ops

_CELL = 1.15  # Over the root of the point count: five by five cells of a surface are seldom empty.
_REACH = 2  # How far around itself a point hides what is behind it.
_BALL = 8  # The radius of a ball that is too large to slip between the points of a surface.
_PLAY = 0.22  # How far points may reach into the ball, as it is tried from few directions.
_NEIGHBOURS, _DIRECTIONS = 20, 32
_LEAST_FACING = 0.2  # The cosine of the most grazing direction.


def is_visible(points: Tensor, is_shape: Tensor, steepness: Tensor) -> Tensor:
    """Which rows have none of the shape in front of them. `is_shape` (B, M) marks the shape's rows, which come first.

    A surface that recedes faster than `steepness` (B,) hides itself. With infinity, all sides are seen.
    """
    sizes, length = is_shape.sum(1), is_shape.shape[1]
    points = points / (_CELL / sizes[:, None, None].sqrt())
    is_seen = _is_unshaded(points, is_shape, steepness)
    is_asked = is_seen[:, :length] & is_shape & steepness.isfinite()[:, None]
    is_seen[:, :length] &= ~_is_under_surface(points[:, :length], sizes, is_asked)
    return is_seen


def _is_unshaded(points: Tensor, is_shape: Tensor, steepness: Tensor) -> Tensor:
    """Each point of the shape hides a cone, by a depth buffer. That is too coarse for what lies just behind it."""
    count, size = is_shape.shape
    side = 2 * (math.ceil(math.sqrt(size) / _CELL) + _REACH + 2)
    across, up = (points[..., :2] + side / 2).long().clamp(0, side - 1).unbind(-1)
    cells, depth = across * side + up, points[..., 2]
    nearness = -depth[:, :size].where(is_shape, math.inf)
    nearest = depth.new_full((count, side * side), -math.inf).scatter_reduce(1, cells[:, :size], nearness, "amax")
    nearest, slack = nearest.view(count, side, side), steepness[:, None, None]
    for _ in range(_REACH):
        nearest = nearest.maximum(_greatest_around(nearest) - slack)
    return -depth >= (nearest - slack).flatten(1).gather(1, cells)


def _greatest_around(pictures: Tensor) -> Tensor:
    """Among three by three cells. `max_pool2d` is several times slower."""
    for axis in 1, 2:
        pictures = pictures.maximum(pictures.roll(1, axis)).maximum(pictures.roll(-1, axis))
    return pictures


def _is_under_surface(points: Tensor, sizes: Tensor, is_asked: Tensor) -> Tensor:
    """Of the points asked about, those that no ball from the scanner's side can touch, as on the back of a board."""
    order = is_asked.argsort(dim=1, descending=True)  # They come first, so that the search can leave out the others.
    query = ops.take(points, order)
    neighbours = ops.knn(query, points, _NEIGHBOURS, lengths=sizes, query_lengths=is_asked.sum(1))
    reach = ops.intrusion(query, points, neighbours, _toward_scanner(points.device), _BALL)
    return is_asked.scatter(1, order, reach >= _PLAY)


def _toward_scanner(device: torch.device) -> Tensor:
    """(directions, 3), spread evenly along a Fibonacci spiral."""
    facing = torch.linspace(_LEAST_FACING, 1, 2 * _DIRECTIONS + 1, device=device)[1::2]
    angles = torch.arange(_DIRECTIONS, device=device) * math.pi * (3 - math.sqrt(5))
    aside = (1 - facing.square()).sqrt()
    return torch.stack([aside * angles.cos(), aside * angles.sin(), -facing], 1)
