"""Aggregation of edges, with their moments. A program takes a block of centres and channels through all neighbours.

Checking indices would mean waiting for the GPU. One that is out of range touches no memory, and gives NaN.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops.checks import check_edges, check_shapes
from pointweave.ops.cuda.runtime import Value, launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.pooled import fake_pool_edges, moments_gradient, with_moments
from pointweave.ops.records import Edges, Pooled, Pooling

_ROWS, _CHANNELS = tl.constexpr(16), tl.constexpr(64)
_kernel = triton.jit(do_not_specialize=["total", "centres", "size", "k"])


@triton.jit
def _block(total: Value, width: Value) -> Value:
    """This program's centres, counted over all clouds, its channels, and which of their pairs exist."""
    rows = tl.program_id(0).to(tl.int64) * _ROWS + tl.arange(0, _ROWS)[:, None]
    channels = tl.program_id(1) * _CHANNELS + tl.arange(0, _CHANNELS)[None, :]
    return rows, channels, (rows < total) & (channels < width)


@triton.jit
def _gather(neighbour: Value, indices: Value, j: Value, sizes: Value) -> Value:
    """The features of each centre's j-th neighbour, their places, and which of those exist."""
    total, centres, size, k, width = sizes
    rows, channels, real = _block(total, width)
    index = tl.load(indices + rows * k + j, rows < total, 0)
    places = (rows // centres * size + index) * width + channels
    valid = real & (index >= 0) & (index < size)
    return tl.load(neighbour + places, valid, float("nan")).to(tl.float32), places, valid


@triton.jit
def _per_channel(values: Value, channels: Value, width: Value) -> Value:
    return tl.load(values + channels, channels < width, 0.0).to(tl.float32)


@_kernel
def _forward(
    neighbour: Value,
    centre: Value,
    indices: Value,
    sign: Value,
    pivot: Value,
    out: Value,
    tallies: Value,
    total: Value,
    centres: Value,
    size: Value,
    k: Value,
    width: Value,
    MEASURE: tl.constexpr,
) -> None:
    rows, channels, real = _block(total, width)
    own = tl.load(centre + rows * width + channels, real, 0.0).to(tl.float32)
    signs, pivots = _per_channel(sign, channels, width), _per_channel(pivot, channels, width)
    best, sums, squares = tl.full(own.shape, float("-inf"), tl.float32), tl.zeros_like(own), tl.zeros_like(own)
    for j in range(k):
        edge = _gather(neighbour, indices, j, (total, centres, size, k, width))[0] + own
        best = tl.maximum(best, edge * signs, propagate_nan=tl.PropagateNan.ALL)
        if MEASURE:
            deviation = tl.where(real, edge - pivots, 0.0)
            sums += deviation
            squares += deviation * deviation
    tl.store(out + rows * width + channels, best * signs, real)
    if MEASURE:
        tally = tallies + tl.program_id(0).to(tl.int64) * 2 * width + channels
        tl.store(tally, tl.sum(sums, 0)[None, :], channels < width)
        tl.store(tally + width, tl.sum(squares, 0)[None, :], channels < width)


@_kernel
def _backward(
    neighbour: Value,
    centre: Value,
    indices: Value,
    sign: Value,
    through_moments: Value,
    grad: Value,
    grad_neighbour: Value,
    grad_centre: Value,
    total: Value,
    centres: Value,
    size: Value,
    k: Value,
    width: Value,
    MEASURE: tl.constexpr,
) -> None:
    """Each centre's gradient goes to its first best edge, and the moments' to every edge."""
    rows, channels, real = _block(total, width)
    own = tl.load(centre + rows * width + channels, real, 0.0).to(tl.float32)
    signs = _per_channel(sign, channels, width)
    best, winner = tl.full(own.shape, float("-inf"), tl.float32), tl.zeros(own.shape, tl.int32)
    for j in range(k):
        signed = (_gather(neighbour, indices, j, (total, centres, size, k, width))[0] + own) * signs
        winner = tl.where(signed > best, j, winner)
        best = tl.maximum(best, signed)
    mean = _per_channel(through_moments, channels, width)
    scale = _per_channel(through_moments + width, channels, width)
    shift = _per_channel(through_moments + 2 * width, channels, width)
    of_best = tl.load(grad + rows * width + channels, real, 0.0).to(tl.float32)
    of_own = tl.zeros_like(own)
    for j in range(k):
        theirs, places, reached = _gather(neighbour, indices, j, (total, centres, size, k, width))
        of_edge = tl.where(winner == j, of_best, 0.0)
        if MEASURE:
            of_edge += (theirs + own - mean) * scale + shift
        else:
            reached &= winner == j
        tl.atomic_add(grad_neighbour + places, of_edge, reached, sem="relaxed")
        of_own += of_edge
    tl.store(grad_centre + rows * width + channels, of_own, real)


def _layout(neighbour: Tensor, indices: Tensor) -> tuple[tuple[int, int], tuple[int, ...]]:
    """The grid, and the sizes that both kernels take."""
    clouds, size, width = neighbour.shape
    _, centres, k = indices.shape
    grid = triton.cdiv(clouds * centres, _ROWS.value), triton.cdiv(width, _CHANNELS.value)
    return grid, (clouds * centres, centres, size, k, width)


def _pool(
    neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor, Tensor]:
    grid, sizes = _layout(neighbour, indices)
    # Deviations are from a typical edge, so that few digits cancel in the variance.
    pivot = neighbour[0, 0].float() + centre[0, 0]
    out = unfilled(centre, *centre.shape)
    tallies = unfilled(centre, grid[0], 2, len(sign))
    launch(_forward, grid, neighbour, centre, indices, sign, pivot, out, tallies, *sizes, MEASURE=measure)
    if not measure:
        return out, torch.zeros_like(pivot), torch.zeros_like(pivot)
    deviation, square = tallies.sum(0) / indices.numel()
    return out, pivot + deviation, (square - deviation * deviation).clamp_min(0)


def _gradient(
    back: Backward, neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor]:
    grid, sizes = _layout(neighbour, indices)
    grad, grad_mean, grad_variance = back.grads
    table = moments_gradient(back.kept[0], grad_mean, grad_variance, indices.numel())
    grads = unfilled(neighbour, *neighbour.shape).zero_(), unfilled(centre, *centre.shape)
    launch(_backward, grid, neighbour, centre, indices, sign, table, grad, *grads, *sizes, MEASURE=measure)
    return grads


_operator = register("triton_pool_edges", Operator(_pool, fake_pool_edges, _gradient, differentiable=2, kept=(1,)))


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    check_edges(edges)
    check_shapes((pooling.sign, edges.centre.shape[2:]))
    return with_moments(edges, pooling, *_operator(*edges, *pooling))
