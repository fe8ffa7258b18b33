"""A convolution on points, as two passes: over the source, and then over the points that gather from it.

Each pass multiplies a tile of features and adds a linear map of their places while it is in cache.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.checks import check_indices, check_shapes
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack, pack_transposed, transposed, use_bf16
from pointweave.ops.cpu.norm import activate, activate_tile, table_of
from pointweave.ops.cpu.runtime import Array, add_up, cleared, empty, helper, kernel
from pointweave.ops.cpu.simd import lanes, maximum, splat, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.records import NARROW, Activation, Placed

_GRAIN = 512
_MOST_SHARES = 4  # Each thread of the backward pass adds to a whole gradient of its own.
_NOTHING, _NO_INDICES = torch.empty(0, 0), torch.empty(0, 0, dtype=torch.long)


class _Side(NamedTuple):
    """The source, or the points that gather from it."""

    features: Array
    points: Array
    weight: Array
    offset_weight: Array  # (3, C)
    bf16: bool


class _Gathered(NamedTuple):
    """Both are empty in the pass over the source."""

    projected: Array
    indices: Array


@helper
def _add_places(points: Array, weight: Array, out: Array) -> None:
    for row in range(len(out)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        for c in lanes(out.shape[1]):
            out[row, c] += weight[0, c] * x + weight[1, c] * y + weight[2, c] * z


@helper
def _add_maxima(projected: Array, indices: Array, out: Array) -> None:
    for row in range(len(out)):
        for c in lanes(out.shape[1]):
            best = splat(-np.inf)
            for j in range(indices.shape[1]):
                best = maximum(best, projected[indices[row, j], c])
            out[row, c] += best


@kernel
def _forward(start: int, stop: int, side: _Side, gathered: _Gathered, table: Array, slope: float, out: Array) -> None:
    panels = pack_transposed(side.weight, side.bf16)
    for first in range(start, stop, BLOCK):
        rows = slice(first, min(first + BLOCK, stop))
        matmul(side.features[rows], panels, out[rows], side.bf16, False)
        _add_places(side.points[rows], side.offset_weight, out[rows])
        if len(gathered.indices):
            _add_maxima(gathered.projected, gathered.indices[rows], out[rows])
        if len(table):
            activate_tile(out[rows], table, slope, out[rows])


@helper
def _to_offset_weight(grad: Array, points: Array, grad_weight: Array) -> None:
    for c in lanes(grad.shape[1]):
        x = y = z = splat(0)
        for row in range(len(grad)):
            own = grad[row, c]
            x, y, z = x + own * points[row, 0], y + own * points[row, 1], z + own * points[row, 2]
        grad_weight[0, c] += x
        grad_weight[1, c] += y
        grad_weight[2, c] += z


@helper
def _to_maxima(grad: Array, projected: Array, indices: Array, grad_projected: Array) -> None:
    for row in range(len(grad)):
        for c in lanes(grad.shape[1]):
            best, winner = splat(-np.inf), splat(0)
            for j in range(indices.shape[1]):
                value = projected[indices[row, j], c]
                best, winner = maximum(best, value), where(value > best, j, winner)
            own = grad[row, c]
            for j in range(indices.shape[1]):
                grad_projected[indices[row, j], c] += where(winner == j, own, 0)


@kernel
def _backward(
    start: int, stop: int, side: _Side, gathered: _Gathered, grad: Array, grad_features: Array
) -> tuple[Array, Array, Array]:
    panels = pack(side.weight, side.bf16)
    grad_weight, grad_offset_weight = cleared(len(side.weight), side.weight.shape[1]), cleared(3, len(side.weight))
    grad_projected = cleared(len(gathered.projected), len(side.weight))
    for first in range(start, stop, 2 * BLOCK):
        rows = slice(first, min(first + 2 * BLOCK, stop))
        if len(grad_features):
            matmul(grad[rows], panels, grad_features[rows], side.bf16, False)
        matmul(transposed(grad[rows]), pack(side.features[rows], side.bf16), grad_weight, side.bf16, True)
        _to_offset_weight(grad[rows], side.points[rows], grad_offset_weight)
        if len(gathered.indices):
            _to_maxima(grad[rows], gathered.projected, gathered.indices[rows], grad_projected)
    return grad_weight, grad_offset_weight, grad_projected


def _sides(
    source: Tensor, own: Tensor, weight: Tensor, source_points: Tensor, points: Tensor, bf16: bool
) -> list[_Side]:
    of_source, of_offset, of_own = weight.split([source.shape[1], 3, own.shape[1]], 1)
    return [
        _Side(source, source_points, of_source, of_offset.T, bf16 and source.shape[1] >= NARROW),
        _Side(own, points, of_own, -of_offset.T, bf16 and own.shape[1] >= NARROW),
    ]


def _convolve(
    source: Tensor,
    own: Tensor,
    weight: Tensor,
    source_points: Tensor,
    points: Tensor,
    indices: Tensor,
    table: Tensor,
    slope: float,
    bf16: bool,
) -> tuple[Tensor, Tensor]:
    """Also the source's projection, which the gradient needs."""
    check_indices(indices, len(source))
    first, second = _sides(source, own, weight, source_points, points, bf16)
    projected, out = empty(len(source), len(weight)), empty(len(own), len(weight))
    launch(_forward, len(source), first, _Gathered(_NOTHING, _NO_INDICES), _NOTHING, slope, projected, grain=_GRAIN)
    launch(_forward, len(own), second, _Gathered(projected, indices), table, slope, out, grain=_GRAIN)
    return out, projected


def _fake(source: Tensor, own: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return unfilled(own, len(own), len(weight)), unfilled(own, len(source), len(weight))


def _gradient(
    back: Backward,
    source: Tensor,
    own: Tensor,
    weight: Tensor,
    source_points: Tensor,
    points: Tensor,
    indices: Tensor,
    table: Tensor,
    slope: float,
    bf16: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    first, second = _sides(source, own, weight, source_points, points, bf16)
    grad_source, grad_own = (
        empty(*x.shape) if wanted else _NOTHING for x, wanted in zip((source, own), back.wanted, strict=False)
    )
    grain = max(len(own) // _MOST_SHARES, _GRAIN)
    parts = launch(_backward, len(own), second, _Gathered(back.kept[0], indices), back.grads[0], grad_own, grain=grain)
    of_own, of_places, grad_projected = map(add_up, zip(*parts, strict=True))
    parts = launch(
        _backward, len(source), first, _Gathered(_NOTHING, _NO_INDICES), grad_projected, grad_source, grain=_GRAIN
    )
    of_source, of_source_places, _ = map(add_up, zip(*parts, strict=True))
    return grad_source, grad_own, torch.cat([of_source, (of_source_places - of_places).T, of_own], 1)


_operator = register("point_conv", Operator(_convolve, _fake, _gradient, differentiable=3, kept=(1,), used=1))


def point_conv(
    source: Placed, own: Placed, indices: Tensor, weight: Tensor, activation: Activation | None = None
) -> Tensor:
    clouds, size, _ = source.features.shape
    check_shapes(
        (source.points, (clouds, size, 3)),
        (own.points, (clouds, indices.shape[1], 3)),
        (own.features, (*indices.shape[:2], weight.shape[1] - 3 - source.features.shape[2])),
    )
    if clouds > 1:
        indices = indices + size * torch.arange(clouds)[:, None, None]
    is_fused = activation is not None and not torch.is_grad_enabled()
    table, slope = (table_of(activation, len(weight)), activation.slope) if activation and is_fused else (_NOTHING, 1)
    features = [x.flatten(0, 1) for x in (source.features, own.features)]
    graph = [x.flatten(0, 1) for x in (source.points.detach(), own.points.detach(), indices)]
    out = _operator(*features, weight, *graph, table, float(slope), use_bf16())[0].unflatten(0, (clouds, -1))
    return out if activation is None or is_fused else activate(out, activation)
