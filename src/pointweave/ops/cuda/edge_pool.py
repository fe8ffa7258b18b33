"""Aggregation of edges, with their moments: of factored ones, and of those that a layer has made a tensor of."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.checks import check_edges, check_shapes
from pointweave.ops.cuda.edge_tiles import block, gather, kernel, layout
from pointweave.ops.cuda.runtime import Value, launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.pooled import fake_pool_edges, moments_gradient, unfilled_pooling, with_moments
from pointweave.ops.records import Edges, Pooled, Pooling


@triton.jit
def _per_channel(values: Value, channels: Value, width: Value) -> Value:
    return tl.load(values + channels, channels < width, 0.0).to(tl.float32)


@kernel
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
    rows, channels, real = block(total, width)
    own = tl.load(centre + rows * width + channels, real, 0.0).to(tl.float32)
    signs, pivots = _per_channel(sign, channels, width), _per_channel(pivot, channels, width)
    best, sums, squares = tl.full(own.shape, float("-inf"), tl.float32), tl.zeros_like(own), tl.zeros_like(own)
    for j in range(k):
        edge = gather(neighbour, indices, j, (total, centres, size, k, width))[0] + own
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


@kernel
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
    rows, channels, real = block(total, width)
    own = tl.load(centre + rows * width + channels, real, 0.0).to(tl.float32)
    signs = _per_channel(sign, channels, width)
    best, winner = tl.full(own.shape, float("-inf"), tl.float32), tl.zeros(own.shape, tl.int32)
    for j in range(k):
        signed = (gather(neighbour, indices, j, (total, centres, size, k, width))[0] + own) * signs
        winner = tl.where(signed > best, j, winner)
        best = tl.maximum(best, signed)
    mean = _per_channel(through_moments, channels, width)
    scale = _per_channel(through_moments + width, channels, width)
    shift = _per_channel(through_moments + 2 * width, channels, width)
    of_best = tl.load(grad + rows * width + channels, real, 0.0).to(tl.float32)
    of_own = tl.zeros_like(own)
    for j in range(k):
        theirs, places, reached = gather(neighbour, indices, j, (total, centres, size, k, width))
        of_edge = tl.where(winner == j, of_best, 0.0)
        if MEASURE:
            of_edge += (theirs + own - mean) * scale + shift
        if indices is None:
            tl.store(grad_neighbour + places, of_edge, reached)
        elif MEASURE:
            tl.atomic_add(grad_neighbour + places, of_edge, reached, sem="relaxed")
        else:
            tl.atomic_add(grad_neighbour + places, of_edge, reached & (winner == j), sem="relaxed")
        of_own += of_edge
    tl.store(grad_centre + rows * width + channels, of_own, real)


def _pool(
    neighbour: Tensor, centre: Tensor, indices: Tensor | None, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor, Tensor]:
    grid, sizes = layout(neighbour, indices)
    # Deviations are from a typical edge, so that few digits cancel in the variance.
    pivot = neighbour[(0,) * (neighbour.dim() - 1)].float() + centre[0, 0]
    out = unfilled(centre, *centre.shape)
    tallies = unfilled(centre, grid[0], 2, len(sign))
    launch(_forward, grid, neighbour, centre, indices, sign, pivot, out, tallies, *sizes, MEASURE=measure)
    if not measure:
        return out, torch.zeros_like(pivot), torch.zeros_like(pivot)
    deviation, square = tallies.sum(0) / (sizes[0] * sizes[3])
    return out, pivot + deviation, (square - deviation * deviation).clamp_min(0)


def _gradient(
    back: Backward, neighbour: Tensor, centre: Tensor, indices: Tensor | None, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor]:
    grid, sizes = layout(neighbour, indices)
    grad, grad_mean, grad_variance = back.grads
    table = moments_gradient(back.kept[0], grad_mean, grad_variance, sizes[0] * sizes[3])
    if indices is None:
        grads = neighbour.new_empty(neighbour.shape), centre.new_empty(centre.shape)
    else:
        grads = unfilled(neighbour, *neighbour.shape).zero_(), unfilled(centre, *centre.shape)
    launch(_backward, grid, neighbour, centre, indices, sign, table, grad, *grads, *sizes, MEASURE=measure)
    return grads


def _pool_edges(
    neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor, Tensor]:
    return _pool(neighbour, centre, indices, sign, measure)


def _pool_rows(rows: Tensor, offset: Tensor, sign: Tensor, measure: bool) -> tuple[Tensor, Tensor, Tensor]:
    return _pool(rows, offset, None, sign, measure)


_edges = register("triton_pool_edges", Operator(_pool_edges, fake_pool_edges, _gradient, differentiable=2, kept=(1,)))
_rows = register(
    "triton_pool_rows",
    Operator(
        _pool_rows,
        lambda rows, offset, sign, _: unfilled_pooling(sign, *offset.shape[:2]),
        lambda back, rows, offset, *pooling: _gradient(back, rows, offset, None, *pooling),
        differentiable=2,
        kept=(1,),
        keeps_types=True,
    ),
)


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    check_edges(edges)
    check_shapes((pooling.sign, edges.centre.shape[2:]))
    return with_moments(edges, pooling, *_edges(*edges, *pooling))


point_conv = partial(reference.point_conv, pool=pool_edges)


def pool_rows(edges: Edges, rows: Tensor, offset: Tensor | None, pooling: Pooling) -> Pooled:
    """Aggregate `rows` (B, M, k, C), one for each of these edges, plus their centre's `offset` (B, M, C)."""
    shape = *rows.shape[:2], rows.shape[3]
    offset = rows.new_zeros(shape) if offset is None else offset
    check_shapes((offset, shape), (pooling.sign, shape[2:]))
    return with_moments(edges, pooling, *_rows(rows, offset, *pooling))
