"""Aggregation of edges that pass through a layer.

The edges are written once, in the type that the matrix units take, and PyTorch does the products.
"""

import torch
import torch.nn.functional as F
import triton.language as tl
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.checks import check_edges, check_shapes
from pointweave.ops.cuda.edge_pool import pool_rows
from pointweave.ops.cuda.edge_tiles import block, gather, kernel, layout
from pointweave.ops.cuda.encoding import QUERIES, encode
from pointweave.ops.cuda.runtime import Value, launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.records import NARROW, Activation, Edges, Pooled, Pooling


@kernel
def _forward(
    neighbour: Value,
    centre: Value,
    indices: Value,
    slope: Value,
    out: Value,
    total: Value,
    centres: Value,
    size: Value,
    k: Value,
    width: Value,
) -> None:
    rows, channels, real = block(total, width)
    own = tl.load(centre + rows * width + channels, real, 0.0).to(tl.float32)
    for j in range(k):
        edge = gather(neighbour, indices, j, (total, centres, size, k, width))[0] + own
        tl.store(out + (rows * k + j) * width + channels, tl.where(edge > 0, edge, edge * slope), real)


@kernel
def _backward(
    neighbour: Value,
    centre: Value,
    indices: Value,
    slope: Value,
    grad: Value,
    grad_neighbour: Value,
    grad_centre: Value,
    total: Value,
    centres: Value,
    size: Value,
    k: Value,
    width: Value,
) -> None:
    rows, channels, real = block(total, width)
    own = tl.load(centre + rows * width + channels, real, 0.0).to(tl.float32)
    of_own = tl.zeros_like(own)
    for j in range(k):
        theirs, places, reached = gather(neighbour, indices, j, (total, centres, size, k, width))
        of_edge = tl.load(grad + (rows * k + j) * width + channels, real, 0.0).to(tl.float32)
        of_edge = tl.where(theirs + own > 0, of_edge, of_edge * slope)
        tl.atomic_add(grad_neighbour + places, of_edge, reached, sem="relaxed")
        of_own += of_edge
    tl.store(grad_centre + rows * width + channels, of_own, real)


def _fake(neighbour: Tensor, centre: Tensor, indices: Tensor, slope: float, dtype: torch.dtype) -> Tensor:
    return centre.new_empty(*indices.shape, centre.shape[2], dtype=dtype)


def _expand(neighbour: Tensor, centre: Tensor, indices: Tensor, slope: float, dtype: torch.dtype) -> Tensor:
    grid, sizes = layout(neighbour, indices)
    out = _fake(neighbour, centre, indices, slope, dtype)
    launch(_forward, grid, neighbour, centre, indices, slope, out, *sizes)
    return out


def _gradient(
    back: Backward, neighbour: Tensor, centre: Tensor, indices: Tensor, slope: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    grid, sizes = layout(neighbour, indices)
    grads = unfilled(neighbour, *neighbour.shape).zero_(), unfilled(centre, *centre.shape)
    launch(_backward, grid, neighbour, centre, indices, slope, *back.grads, *grads, *sizes)
    return grads


_operator = register("triton_expand_edges", Operator(_expand, _fake, _gradient, differentiable=2))


def _activated(edges: Edges, activation: Activation) -> Tensor:
    """(B, M, k, C). The batch norm is applied to the points, which are few."""
    check_edges(edges)
    neighbour = edges.neighbour * activation.scale
    centre = reference.activate(edges.centre, activation._replace(slope=1.0))
    device = centre.device.type
    is_cast = torch.is_autocast_enabled(device) and centre.shape[2] >= NARROW
    dtype = torch.get_autocast_dtype(device) if is_cast else centre.dtype
    return _operator(neighbour, centre, edges.indices, float(activation.slope), dtype)


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    return pool_rows(edges, reference.linear(_activated(edges, activation), weight), offset, pooling)


def pool_encoded_edges(
    edges: Edges,
    activation: Activation,
    points: Tensor,
    value_weight: Tensor,
    value_bias: Tensor,
    weight: Tensor,
    pooling: Pooling,
    summed: bool = False,
) -> Pooled:
    if points.requires_grad:  # The kernel gives the queries no gradient.
        return reference.pool_encoded_edges(
            edges, activation, points, value_weight, value_bias, weight, pooling, summed
        )
    key = _activated(edges, activation)
    check_shapes((points, (*key.shape[:2], 3)), (value_bias, (QUERIES.value * key.shape[3],)))
    encoded = encode(key, F.linear(key, value_weight, value_bias), reference.queries(points, edges.indices), summed)
    return pool_rows(edges, reference.linear(encoded, weight), None, pooling)
