"""Aggregation of edges that pass through a layer, a few centres at a time, so that they never leave the cache.

The pipeline is: gather, activate, encode, linear, add an offset, pool. The backward pass recomputes each tile and
walks it in reverse. The encoder and the offset are left out where their tensors are empty.
"""

from typing import Any

import torch
from torch import Tensor

from pointweave.ops.checks import check_edges, check_indices, check_shapes
from pointweave.ops.cpu.edge_pool import graph_of, measured
from pointweave.ops.cpu.edge_tiles import Graph, add_to_runs, centres_per_tile, gather, pool, scatter, sum_runs, unpool
from pointweave.ops.cpu.encoding import QUERIES, encode, encode_backward, gather_queries, scatter_queries
from pointweave.ops.cpu.matmul import matmul, pack, pack_transposed, transposed, use_bf16
from pointweave.ops.cpu.norm import activate_tile, activate_tile_backward, table_of, tally_tile
from pointweave.ops.cpu.runtime import (
    Array,
    add_up,
    allocator,
    clear,
    cleared,
    empty,
    kernel,
    rows_of,
    scratch,
)
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register
from pointweave.ops.pooled import moments_gradient, unfilled_pooling, with_moments
from pointweave.ops.records import Activation, Edges, Pooled, Pooling

Layer = tuple[Array, float, Array, Array]  # The activation's table and slope, the weight, each centre's offset.
Encoder = tuple[Array, Array, Array, bool]  # The points, the values' weight and bias, and whether to sum responses.
Tiles = tuple[Array, Array, Array, Array, Array, Array]  # Edges, activated, queries, values, encoded, result.


@allocator
def _make_tiles(graph: Graph, layer: Layer, encoder: Encoder, rows: int, keep: bool) -> Tiles:
    """Unless each stage's input is kept for the gradient, it works in place, and the tiles take less of the cache."""
    width = graph[1].shape[1]
    edges = scratch(rows, width)
    hidden = scratch(rows, width) if keep else edges
    encoded = scratch(rows, width) if keep and len(encoder[1]) else hidden
    return edges, hidden, scratch(rows, QUERIES), scratch(rows, len(encoder[1])), encoded, scratch(rows, len(layer[2]))


@allocator
def _first_rows(tiles: Tiles, rows: int) -> Tiles:
    return tiles[0][:rows], tiles[1][:rows], tiles[2][:rows], tiles[3][:rows], tiles[4][:rows], tiles[5][:rows]


@allocator
def _fill(
    graph: Graph, layer: Layer, encoder: Encoder, panels: tuple[Array, Array], bf16: bool, first: int, tiles: Tiles
) -> None:
    (table, slope, _, offset), (points, value_weight, value_bias, summed) = layer, encoder
    edges, hidden, query, value, encoded, result = tiles
    gather(graph, first, edges)
    activate_tile(edges, table, slope, hidden)
    if len(value_weight):
        gather_queries(graph, points, first, query)
        matmul(hidden, panels[1], value, bf16, False)
        encode(query, hidden, value, value_bias, summed, encoded)
    matmul(encoded, panels[0], result, bf16, False)
    if len(offset):
        add_to_runs(offset[first : first + len(result) // graph[2].shape[1]], result)


@kernel
def _forward(
    start: int, stop: int, graph: Graph, layer: Layer, encoder: Encoder, bf16: bool, pooling: Any, out: Array
) -> tuple[int, Array]:
    (sign, measure), k = pooling, graph[2].shape[1]
    step, tally = centres_per_tile(k), cleared(4, out.shape[1])
    panels = pack_transposed(layer[2], bf16), pack_transposed(encoder[1], bf16)
    memory = _make_tiles(graph, layer, encoder, step * k, False)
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
    (table, slope, weight, _), (_, value_weight, value_bias, summed) = layer, encoder
    (sign, grad, through_moments), (grad_graph, grad_offset, grad_points) = of_outputs, of_inputs
    k, width, size = graph[2].shape[1], graph[1].shape[1], len(graph[1]) // len(graph[0])
    step = 2 * centres_per_tile(k)  # The weights' gradients are read and written once a tile.
    panels = pack_transposed(weight, bf16), pack_transposed(value_weight, bf16)
    back_panels = pack(weight, bf16), pack(value_weight, bf16)
    memory, spare = _make_tiles(graph, layer, encoder, step * k, True), scratch(step * k, width)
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
                sum_runs(result, grad_offset[first:last])
            flowing = spare[: len(edges)]
            matmul(transposed(result), pack(encoded, bf16), grad_weight, bf16, True)
            matmul(result, back_panels[0], flowing, bf16, False)
            if len(value_weight):
                encode_backward(query, hidden, value, value_bias, summed, flowing, grad_queries[: len(edges)])
                scatter_queries(grad_queries[: len(edges)], graph, first, grad_points)
                sum_runs(value, grad_value_bias)
                matmul(transposed(value), pack(hidden, bf16), grad_value_weight, bf16, True)
                matmul(value, back_panels[1], flowing, bf16, True)
            activate_tile_backward(edges, table, slope, flowing, edges, grad_table)
            scatter(edges, first, grad_graph)
    return grad_table, grad_weight, grad_value_weight, grad_value_bias


def _arguments(*inputs: Any) -> tuple[Any, ...]:
    neighbour, centre, table, weight, offset, points, value_weight, value_bias, indices, slope, summed, bf16 = inputs
    layer, encoder = (table, slope, weight, offset.flatten(0, 1)), (points, value_weight, value_bias, summed)
    return graph_of(neighbour, centre, indices), layer, encoder, bf16


def _pool(
    neighbour: Tensor,
    centre: Tensor,
    table: Tensor,
    weight: Tensor,
    offset: Tensor,
    points: Tensor,
    value_weight: Tensor,
    value_bias: Tensor,
    indices: Tensor,
    sign: Tensor,
    measure: bool,
    slope: float,
    summed: bool,
    bf16: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    check_indices(indices, neighbour.shape[1])
    tensors = neighbour, centre, table, weight, offset, points, value_weight, value_bias, indices
    out = empty(*centre.shape[:2], len(sign))
    rows = rows_of(out)
    tallies = launch(_forward, len(rows), *_arguments(*tensors, slope, summed, bf16), (sign, measure), rows)
    return out, *measured(measure, tallies)


def _fake(*inputs: Any) -> tuple[Tensor, ...]:
    *_, indices, sign, _, _, _, _ = inputs
    return unfilled_pooling(sign, *indices.shape[:2])


def _gradient(back: Backward, *inputs: Any) -> tuple[Tensor, ...]:
    (*tensors, sign, _, slope, summed, bf16), (grad, grad_mean, grad_variance) = inputs, back.grads
    neighbour, centre, _, _, offset, points, _, _, indices = tensors
    neighbour, centre, offset = (empty(*like.shape) for like in (neighbour, centre, offset))
    points = empty(*(points if back.wanted[5] else _NO_BATCH).shape).zero_()
    of_outputs = sign, rows_of(grad), moments_gradient(back.kept[0], grad_mean, grad_variance, indices.numel())
    of_inputs = graph_of(neighbour, centre, indices), offset.flatten(0, 1), points
    parts = launch(_backward, len(indices), *_arguments(*tensors, slope, summed, bf16), of_outputs, of_inputs)
    table, weight, value_weight, value_bias = map(add_up, zip(*parts, strict=True))
    return neighbour, centre, table, weight, offset, points, value_weight, value_bias[0]


_operator = register("pool_edge_layer", Operator(_pool, _fake, _gradient, differentiable=8, kept=(1,)))
_NO_BATCH = torch.empty(0, 0, 0, dtype=torch.float32)


def _pool_layer(
    edges: Edges, activation: Activation, weight: Tensor, pooling: Pooling, *stages: Tensor, summed: bool = False
) -> Pooled:
    check_edges(edges)
    width = edges.centre.shape[2]
    check_shapes((weight, (len(pooling.sign), width)))
    tensors = edges.neighbour, edges.centre, table_of(activation, width), weight, *stages, edges.indices
    return with_moments(edges, pooling, *_operator(*tensors, *pooling, float(activation.slope), summed, use_bf16()))


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    if offset is None:
        offset = _NO_BATCH
    else:
        check_shapes((offset, (*edges.centre.shape[:2], len(weight))))
    return _pool_layer(edges, activation, weight, pooling, offset, _NO_BATCH, _NO_BATCH.flatten(1), _NO_BATCH.flatten())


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
    clouds, size, width = edges.centre.shape
    check_shapes((edges.neighbour, (clouds, size, width)), (points, (clouds, size, 3)))
    check_shapes((value_weight, (QUERIES * width, width)), (value_bias, (QUERIES * width,)))
    return _pool_layer(edges, activation, weight, pooling, _NO_BATCH, points, value_weight, value_bias, summed=summed)
