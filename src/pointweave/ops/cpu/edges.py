"""Neighbour aggregation, a few centres at a time, so that the edges never leave the cache.

One pipeline serves all three operators: gather, [activate, [encode,] linear,] pool. The backward pass recomputes
each tile and walks the pipeline in reverse. A stage with empty weights is left out.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointweave.ops.cpu.checks import check_indices, check_shapes
from pointweave.ops.cpu.edge_tiles import Graph, centres_per_tile, gather, pool, scatter, unpool
from pointweave.ops.cpu.encoding import QUERIES, encode, encode_backward, gather_queries, scatter_queries
from pointweave.ops.cpu.matmul import matmul, pack, transposed, use_bf16
from pointweave.ops.cpu.norm import activate_tile, activate_tile_backward, merge, moments_gradient, table_of, tally_tile
from pointweave.ops.cpu.runtime import Array, add_up, clear, cleared, empty, helper, kernel, launch, rows_of, scratch
from pointweave.ops.cpu.simd import lanes
from pointweave.ops.records import Activation, Edges, Moments, Pooled, Pooling

Layer = tuple[Array, float, Array, Array]  # The activation's table and slope, the weight, each centre's offset.
Encoder = tuple[Array, Array, Array]  # The points, and the values' weight and bias.
Tiles = tuple[Array, Array, Array, Array, Array, Array]  # Edges, activated, queries, values, encoded, result.


@helper
def _make_tiles(graph: Graph, layer: Layer, encoder: Encoder, rows: int) -> Tiles:
    width = graph[1].shape[1]
    edges, hidden = scratch(rows, width), scratch(rows, width)
    encoded = scratch(rows, width) if len(encoder[1]) else hidden
    result = scratch(rows, len(layer[2])) if len(layer[2]) else edges
    return edges, hidden, scratch(rows, QUERIES), scratch(rows, len(encoder[1])), encoded, result


@helper
def _first_rows(tiles: Tiles, rows: int) -> Tiles:
    return tiles[0][:rows], tiles[1][:rows], tiles[2][:rows], tiles[3][:rows], tiles[4][:rows], tiles[5][:rows]


@helper
def _fill(
    graph: Graph, layer: Layer, encoder: Encoder, panels: tuple[Array, Array], bf16: bool, first: int, tiles: Tiles
) -> None:
    (table, slope, weight, offset), (points, value_weight, value_bias) = layer, encoder
    edges, hidden, query, value, encoded, result = tiles
    gather(graph, first, edges)
    if len(weight):
        activate_tile(edges, table, slope, hidden)
        if len(value_weight):
            gather_queries(graph, points, first, query)
            matmul(hidden, panels[1], value, bf16, False)
            encode(query, hidden, value, value_bias, encoded)
        matmul(encoded, panels[0], result, bf16, False)
    if len(offset):
        k = graph[2].shape[1]
        for i in range(len(result) // k):
            for j in range(k):
                for c in lanes(result.shape[1]):
                    result[i * k + j, c] += offset[first + i, c]


@helper
def _add_rows(tile: Array, out: Array) -> None:
    """Add each of `len(out)` equal runs of rows to its row of `out`."""
    run = len(tile) // len(out)
    for i in range(len(out)):
        for j in range(run):
            for c in lanes(tile.shape[1]):
                out[i, c] += tile[i * run + j, c]


@kernel
def _forward(
    start: int, stop: int, graph: Graph, layer: Layer, encoder: Encoder, bf16: bool, pooling: Any, out: Array
) -> tuple[int, Array]:
    (sign, measure), k = pooling, graph[2].shape[1]
    step, tally = centres_per_tile(k), cleared(4, out.shape[1])
    panels = pack(transposed(layer[2]), bf16), pack(transposed(encoder[1]), bf16)
    memory = _make_tiles(graph, layer, encoder, step * k)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        tiles = _first_rows(memory, (last - first) * k)
        _fill(graph, layer, encoder, panels, bf16, first, tiles)
        pool(tiles[5], sign, out[first:last])
        if measure:
            tally_tile(tiles[5], (first - start) * k, tally)
    return (stop - start) * k, tally


@kernel
def _backward(
    first_cloud: int,
    last_cloud: int,
    graph: Graph,
    layer: Layer,
    encoder: Encoder,
    bf16: bool,
    of_outputs: tuple[Array, Array, Array],
    of_inputs: tuple[Graph, Array, Array],
) -> tuple[Array, Array, Array, Array]:
    (table, slope, weight, _), (_, value_weight, value_bias) = layer, encoder
    (sign, grad, through_moments), (grad_graph, grad_offset, grad_points) = of_outputs, of_inputs
    k, width, size = graph[2].shape[1], graph[1].shape[1], len(graph[1]) // len(graph[0])
    step = centres_per_tile(k) * (2 if len(weight) else 1)  # The weights' gradients are read and written once a tile.
    panels = pack(transposed(weight), bf16), pack(transposed(value_weight), bf16)
    back_panels = pack(weight, bf16), pack(value_weight, bf16)
    memory, spare = _make_tiles(graph, layer, encoder, step * k), scratch(step * k, width)
    grad_queries = scratch(step * k if len(grad_points) else 0, QUERIES)
    grad_table, grad_weight = cleared(3, width), cleared(len(weight), width)
    grad_value_weight, grad_value_bias = cleared(len(value_weight), width), cleared(1, len(value_weight))
    for cloud in range(first_cloud, last_cloud):
        clear(grad_graph[0][cloud])
        for first in range(cloud * size, (cloud + 1) * size, step):
            last = min(first + step, (cloud + 1) * size)
            tiles = _first_rows(memory, (last - first) * k)
            _fill(graph, layer, encoder, panels, bf16, first, tiles)
            edges, hidden, query, value, encoded, result = tiles
            unpool(result, sign, grad[first:last], through_moments)
            if len(grad_offset):
                clear(grad_offset[first:last])
                _add_rows(result, grad_offset[first:last])
            if len(weight):
                flowing = spare[: len(edges)]
                matmul(transposed(result), pack(encoded, bf16), grad_weight, bf16, True)
                matmul(result, back_panels[0], flowing, bf16, False)
                if len(value_weight):
                    encode_backward(query, hidden, value, value_bias, flowing, grad_queries[: len(edges)])
                    scatter_queries(grad_queries[: len(edges)], graph, first, grad_points)
                    _add_rows(value, grad_value_bias)
                    matmul(transposed(value), pack(hidden, bf16), grad_value_weight, bf16, True)
                    matmul(value, back_panels[1], flowing, bf16, True)
                activate_tile_backward(edges, table, slope, flowing, edges, grad_table)
            scatter(edges, first, grad_graph)
    return grad_table, grad_weight, grad_value_weight, grad_value_bias


def _arguments(slope: float, bf16: bool, indices: Tensor, *tensors: Tensor) -> tuple[Any, ...]:
    neighbour, centre, table, weight, offset, points, value_weight, value_bias = tensors
    graph = neighbour, rows_of(centre), rows_of(indices)
    return graph, (table, slope, weight, offset.flatten(0, 1)), (points, value_weight, value_bias), bf16


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pooling: Pooling, slope: float, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.settings, ctx.samples = (slope, use_bf16()), tensors[0].numel()
        out = empty(*tensors[0].shape[:2], len(pooling.sign))
        rows = rows_of(out)
        mean, variance = merge(launch(_forward, len(rows), *_arguments(*ctx.settings, *tensors), pooling, rows))
        ctx.save_for_backward(pooling.sign, mean, *tensors)
        return out, mean, variance

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_mean: Tensor, grad_variance: Tensor) -> tuple[Tensor | None, ...]:
        sign, mean, *tensors = ctx.saved_tensors
        indices, neighbour, centre, _, _, offset, points, _, _ = tensors
        neighbour, centre, offset = (empty(*like.shape) for like in (neighbour, centre, offset))
        points = torch.zeros_like(points if points.requires_grad else _NO_BATCH, dtype=torch.float32).contiguous()
        of_outputs = sign, rows_of(grad), moments_gradient(mean, grad_mean, grad_variance, ctx.samples)
        of_inputs = (neighbour, rows_of(centre), rows_of(indices)), offset.flatten(0, 1), points
        parts = launch(_backward, len(indices), *_arguments(*ctx.settings, *tensors), of_outputs, of_inputs)
        table, weight, value_weight, value_bias = map(add_up, zip(*parts, strict=True))
        grads = None, None, None, neighbour, centre, table, weight, offset, points, value_weight, value_bias[0]
        return tuple(grad if needed else None for grad, needed in zip(grads, ctx.needs_input_grad, strict=True))


_NO_VECTOR, _NO_MATRIX, _NO_BATCH = torch.empty(0), torch.empty(0, 0), torch.empty(0, 0, 0)


def _aggregate(
    edges: Edges,
    pooling: Pooling,
    activation: Activation | None = None,
    weight: Tensor = _NO_MATRIX,
    offset: Tensor = _NO_BATCH,
    encoder: tuple[Tensor, Tensor, Tensor] = (_NO_BATCH, _NO_MATRIX, _NO_VECTOR),
) -> Pooled:
    (clouds, size, width), (_, centres, k) = edges.neighbour.shape, edges.indices.shape
    check_shapes((edges.centre, (clouds, centres, width)), (edges.indices, (clouds, centres, k)))
    check_shapes((pooling.sign, (len(weight) or width,)))
    check_indices(edges.indices, size)
    table, slope = _NO_MATRIX, 1.0
    if activation is not None:
        check_shapes((weight, (len(weight), width)))
        table, slope = table_of(activation, width), float(activation.slope)
    tensors = edges.indices, edges.neighbour, edges.centre, table, weight, offset, *encoder
    pooled, mean, variance = _Aggregate.apply(pooling, slope, *tensors)
    return pooled, Moments(mean, variance, edges.indices.numel()) if pooling.measure else None


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    return _aggregate(edges, pooling)


def pool_edge_layer(edges: Edges, activation: Activation, weight: Tensor, offset: Tensor, pooling: Pooling) -> Pooled:
    check_shapes((offset, (*edges.centre.shape[:2], len(weight))))
    return _aggregate(edges, pooling, activation, weight, offset)


def pool_encoded_edges(
    edges: Edges,
    activation: Activation,
    points: Tensor,
    value_weight: Tensor,
    value_bias: Tensor,
    weight: Tensor,
    pooling: Pooling,
) -> Pooled:
    clouds, size, width = edges.centre.shape
    check_shapes((edges.neighbour, (clouds, size, width)), (points, (clouds, size, 3)))
    check_shapes((value_weight, (QUERIES * width, width)), (value_bias, (QUERIES * width,)))
    return _aggregate(edges, pooling, activation, weight, encoder=(points, value_weight, value_bias))
