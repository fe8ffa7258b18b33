"""Aggregation of edges that pass through a layer, a few centres at a time, so that they never leave the cache.

The pipeline is: gather, activate, encode, linear, add an offset, pool. The backward pass recomputes each tile and
walks it in reverse. The encoder and the offset are left out where their tensors are empty.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointweave.ops.checks import check_edges, check_indices, check_shapes
from pointweave.ops.cpu.edge_pool import graph_of, measured, unpooling_of
from pointweave.ops.cpu.edge_tiles import (
    Graph,
    Unpooling,
    add_to_runs,
    centres_per_cloud,
    centres_per_tile,
    gather,
    pool,
    scatter,
    sum_runs,
    unpool,
)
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
from pointweave.ops.library import Backward, Operator, register, takes_fields_of
from pointweave.ops.pooled import unfilled_pooling, with_moments
from pointweave.ops.records import Activation, Edges, Pooled, Pooling

_NO_BATCH = torch.empty(0, 0, 0, dtype=torch.float32)


class Layer(NamedTuple):
    table: Array  # The activation's table and slope.
    slope: float
    weight: Array  # (C', C)
    offset: Array  # (B * M, C')


class Encoder(NamedTuple):
    points: Array  # (B, N, 3)
    weight: Array  # (6 C, C), which makes the values
    bias: Array  # (6 C,)
    summed: bool  # Whether to sum the responses, or keep the largest.


class Panels(NamedTuple):
    """The two weights, packed for `matmul`."""

    layer: Array
    encoder: Array


class Tiles(NamedTuple):
    """What each stage makes, with one row an edge."""

    edges: Array
    hidden: Array
    query: Array
    value: Array
    encoded: Array
    result: Array


class _Gradients(NamedTuple):
    """Those that belong to one cloud, which threads can write side by side."""

    graph: Graph
    offset: Array
    points: Array


class _Inputs(NamedTuple):
    """The operator's inputs. The first eight have gradients."""

    neighbour: Tensor
    centre: Tensor
    table: Tensor
    weight: Tensor
    offset: Tensor
    points: Tensor
    value_weight: Tensor
    value_bias: Tensor
    indices: Tensor
    sign: Tensor
    measure: bool
    slope: float
    summed: bool
    bf16: bool


@allocator
def _make_tiles(graph: Graph, layer: Layer, encoder: Encoder, rows: int, keep: bool) -> Tiles:
    """Unless each stage's input is kept for the gradient, it works in place, and the tiles take less of the cache."""
    width = graph.centre.shape[1]
    edges = scratch(rows, width)
    hidden = scratch(rows, width) if keep else edges
    encoded = scratch(rows, width) if keep and len(encoder.weight) else hidden
    query, value = scratch(rows, QUERIES), scratch(rows, len(encoder.weight))
    return Tiles(edges, hidden, query, value, encoded, scratch(rows, len(layer.weight)))


@allocator
def _first_rows(tiles: Tiles, rows: int) -> Tiles:
    edges, hidden, query, value, encoded, result = tiles
    return Tiles(edges[:rows], hidden[:rows], query[:rows], value[:rows], encoded[:rows], result[:rows])


@allocator
def _fill(graph: Graph, layer: Layer, encoder: Encoder, panels: Panels, bf16: bool, first: int, tiles: Tiles) -> None:
    edges, hidden, query, value, encoded, result = tiles
    gather(graph, first, edges)
    activate_tile(edges, layer.table, layer.slope, hidden)
    if len(encoder.weight):
        gather_queries(graph, encoder.points, first, query)
        matmul(hidden, panels.encoder, value, bf16, False)
        encode(query, hidden, value, encoder.bias, encoder.summed, encoded)
    matmul(encoded, panels.layer, result, bf16, False)
    if len(layer.offset):
        add_to_runs(layer.offset[first : first + len(result) // graph.indices.shape[1]], result)


@kernel
def _forward(
    start: int, stop: int, graph: Graph, layer: Layer, encoder: Encoder, bf16: bool, pooling: Pooling, out: Array
) -> tuple[int, Array]:
    k = graph.indices.shape[1]
    step = centres_per_tile(k)
    tally = cleared(4, out.shape[1])
    panels = Panels(pack_transposed(layer.weight, bf16), pack_transposed(encoder.weight, bf16))
    memory = _make_tiles(graph, layer, encoder, step * k, False)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        tiles = _first_rows(memory, (last - first) * k)
        _fill(graph, layer, encoder, panels, bf16, first, tiles)
        pool(tiles.result, pooling.sign, out[first:last])
        if pooling.measure:
            tally_tile(tiles.result, (first - start) * k, tally)
    return (stop - start) * k, tally


@kernel
def _backward(
    start: int,
    stop: int,
    graph: Graph,
    layer: Layer,
    encoder: Encoder,
    bf16: bool,
    unpooling: Unpooling,
    grads: _Gradients,
) -> tuple[Array, Array, Array, Array]:
    k, width, size = graph.indices.shape[1], graph.centre.shape[1], centres_per_cloud(graph)
    step = 2 * centres_per_tile(k)  # The weights' gradients are read and written once a tile.
    panels = Panels(pack_transposed(layer.weight, bf16), pack_transposed(encoder.weight, bf16))
    back_panels = Panels(pack(layer.weight, bf16), pack(encoder.weight, bf16))
    memory = _make_tiles(graph, layer, encoder, step * k, True)
    spare = scratch(step * k, width)
    grad_queries = scratch(step * k if len(grads.points) else 0, QUERIES)
    grad_table, grad_weight = cleared(3, width), cleared(len(layer.weight), width)
    grad_value_weight, grad_value_bias = cleared(len(encoder.weight), width), cleared(1, len(encoder.weight))
    for cloud in range(start, stop):
        clear(grads.graph.neighbour[cloud])
        for first in range(cloud * size, (cloud + 1) * size, step):
            last = min(first + step, (cloud + 1) * size)
            tiles = _first_rows(memory, (last - first) * k)
            _fill(graph, layer, encoder, panels, bf16, first, tiles)
            edges, hidden, query, value, encoded, result = tiles
            unpool(result, unpooling.sign, unpooling.grad[first:last], unpooling.through_moments)
            if len(grads.offset):
                clear(grads.offset[first:last])
                sum_runs(result, grads.offset[first:last])
            flowing = spare[: len(edges)]
            matmul(transposed(result), pack(encoded, bf16), grad_weight, bf16, True)
            matmul(result, back_panels.layer, flowing, bf16, False)
            if len(encoder.weight):
                encode_backward(query, hidden, value, encoder.bias, encoder.summed, flowing, grad_queries[: len(edges)])
                scatter_queries(grad_queries[: len(edges)], graph, first, grads.points)
                sum_runs(value, grad_value_bias)
                matmul(transposed(value), pack(hidden, bf16), grad_value_weight, bf16, True)
                matmul(value, back_panels.encoder, flowing, bf16, True)
            activate_tile_backward(edges, layer.table, layer.slope, flowing, edges, grad_table)
            scatter(edges, first, grads.graph)
    return grad_table, grad_weight, grad_value_weight, grad_value_bias


def _stages(inputs: _Inputs) -> tuple[Graph, Layer, Encoder]:
    return (
        graph_of(inputs.neighbour, inputs.centre, inputs.indices),
        Layer(inputs.table, inputs.slope, inputs.weight, inputs.offset.flatten(0, 1)),
        Encoder(inputs.points, inputs.value_weight, inputs.value_bias, inputs.summed),
    )


@takes_fields_of(_Inputs)
def _pool(*fields: Any) -> tuple[Tensor, Tensor, Tensor]:
    inputs = _Inputs(*fields)
    check_indices(inputs.indices, inputs.neighbour.shape[1])
    out = empty(*inputs.centre.shape[:2], len(inputs.sign))
    rows = rows_of(out)
    tallies = launch(_forward, len(rows), *_stages(inputs), inputs.bf16, Pooling(inputs.sign, inputs.measure), rows)
    return out, *measured(inputs.measure, tallies)


def _fake(*fields: Any) -> tuple[Tensor, ...]:
    inputs = _Inputs(*fields)
    return unfilled_pooling(inputs.sign, *inputs.indices.shape[:2])


def _gradient(back: Backward, *fields: Any) -> tuple[Tensor, ...]:
    inputs = _Inputs(*fields)
    neighbour, centre, offset = (empty(*like.shape) for like in (inputs.neighbour, inputs.centre, inputs.offset))
    wants_points = back.wanted[_Inputs._fields.index("points")]
    points = empty(*(inputs.points if wants_points else _NO_BATCH).shape).zero_()
    grads = _Gradients(graph_of(neighbour, centre, inputs.indices), offset.flatten(0, 1), points)
    unpooling = unpooling_of(back, inputs.sign, inputs.indices)
    parts = launch(_backward, len(inputs.indices), *_stages(inputs), inputs.bf16, unpooling, grads)
    table, weight, value_weight, value_bias = map(add_up, zip(*parts, strict=True))
    return neighbour, centre, table, weight, offset, points, value_weight, value_bias[0]


_operator = register("pool_edge_layer", Operator(_pool, _fake, _gradient, differentiable=8, kept=(1,)))
_NO_ENCODER = Encoder(_NO_BATCH, _NO_BATCH.flatten(1), _NO_BATCH.flatten(), summed=False)


def _pool_layer(
    edges: Edges, activation: Activation, encoder: Encoder, weight: Tensor, offset: Tensor, pooling: Pooling
) -> Pooled:
    check_edges(edges)
    width = edges.centre.shape[2]
    check_shapes((weight, (len(pooling.sign), width)))
    inputs = _Inputs(
        neighbour=edges.neighbour,
        centre=edges.centre,
        table=table_of(activation, width),
        weight=weight,
        offset=offset,
        points=encoder.points,
        value_weight=encoder.weight,
        value_bias=encoder.bias,
        indices=edges.indices,
        sign=pooling.sign,
        measure=pooling.measure,
        slope=float(activation.slope),
        summed=encoder.summed,
        bf16=use_bf16(),
    )
    return with_moments(edges, pooling, *_operator(*inputs))


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    if offset is None:
        offset = _NO_BATCH
    else:
        check_shapes((offset, (*edges.centre.shape[:2], len(weight))))
    return _pool_layer(edges, activation, _NO_ENCODER, weight, offset, pooling)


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
    return _pool_layer(edges, activation, Encoder(points, value_weight, value_bias, summed), weight, _NO_BATCH, pooling)
