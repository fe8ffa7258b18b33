"""Aggregation of edges that pass through a layer, a few centres at a time, so that they never leave the cache.

The pipeline is: gather, activate, encode, linear, add an offset, pool. The encoder and the offset are left out where
their tensors are empty. The backward pass recomputes each tile up to the linear layer, whose output it does not need:
the maximum's gradient reaches one edge a channel, and that of the moments is linear in the layer's input.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.checks import check_edges, check_indices, check_shapes
from pointweave.ops.cpu.edge_pool import graph_of, measured
from pointweave.ops.cpu.edge_tiles import (
    Graph,
    add_to_runs,
    centres_per_cloud,
    centres_per_tile,
    gather,
    scatter,
    sum_runs,
)
from pointweave.ops.cpu.encoding import QUERIES, encode, encode_backward, gather_queries, scatter_queries
from pointweave.ops.cpu.matmul import add_gram, matmul, pack, pack_transposed, transposed, use_bf16
from pointweave.ops.cpu.norm import activate_tile, activate_tile_backward, table_of, tally_tile
from pointweave.ops.cpu.runtime import (
    Array,
    add_up,
    allocator,
    clear,
    cleared,
    empty,
    helper,
    kernel,
    rows_of,
    scratch,
)
from pointweave.ops.cpu.threads import launch
from pointweave.ops.cpu.winners import keep_best, reach_winners
from pointweave.ops.library import Backward, Operator, register, takes_fields_of, unfilled
from pointweave.ops.pooled import moments_gradient, unfilled_pooling, with_moments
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


class Tiles(NamedTuple):
    """What each stage makes, with one row an edge."""

    edges: Array
    hidden: Array
    query: Array
    value: Array
    encoded: Array  # The linear layer's input.


class _Best(NamedTuple):
    values: Array  # (B * M, C')
    winners: Array  # Which of a centre's edges gave each value.


class _Flow(NamedTuple):
    """What takes the gradient back through the pooling and the linear layer."""

    grad: Array  # (B * M, C')
    winners: Array
    slope: Array  # (C, C). Through the moments, an edge x gets `x @ slope + intercept`.
    intercepts: Array  # (B * M, C), or with no offset (1, C)


class _Gradients(NamedTuple):
    """Those that belong to one cloud, which threads can write side by side."""

    graph: Graph
    points: Array
    sums: Array  # (B * M, C): of each centre's edges as they enter the linear layer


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
def _make_tiles(graph: Graph, encoder: Encoder, rows: int, keep: bool) -> Tiles:
    """Unless each stage's input is kept for the gradient, it works in place, and the tiles take less of the cache."""
    width = graph.centre.shape[1]
    edges = scratch(rows, width)
    hidden = scratch(rows, width) if keep else edges
    encoded = scratch(rows, width) if keep and len(encoder.weight) else hidden
    return Tiles(edges, hidden, scratch(rows, QUERIES), scratch(rows, len(encoder.weight)), encoded)


@allocator
def _fill(
    graph: Graph, layer: Layer, encoder: Encoder, value_panels: Array, bf16: bool, centres: slice, memory: Tiles
) -> Tiles:
    rows = (centres.stop - centres.start) * graph.indices.shape[1]
    edges, hidden, query, value, encoded = memory
    edges, hidden, query, value, encoded = edges[:rows], hidden[:rows], query[:rows], value[:rows], encoded[:rows]
    gather(graph, centres.start, edges)
    activate_tile(edges, layer.table, layer.slope, hidden)
    if len(encoder.weight):
        gather_queries(graph, encoder.points, centres.start, query)
        matmul(hidden, value_panels, value, bf16, False)
        encode(query, hidden, value, encoder.bias, encoder.summed, encoded)
    return Tiles(edges, hidden, query, value, encoded)


@helper
def _pool_runs(tile: Array, sign: Array, out: Array, winners: Array) -> None:
    k = len(tile) // len(out)
    for i in range(len(out)):
        keep_best(tile[i * k : (i + 1) * k], np.intp(0), sign, out[i], winners[i])


@kernel
def _forward(
    start: int, stop: int, graph: Graph, layer: Layer, encoder: Encoder, bf16: bool, pooling: Pooling, best: _Best
) -> tuple[int, Array]:
    k = graph.indices.shape[1]
    step = centres_per_tile(k)
    tally = cleared(4, len(layer.weight))
    panels, value_panels = pack_transposed(layer.weight, bf16), pack_transposed(encoder.weight, bf16)
    memory, results = _make_tiles(graph, encoder, step * k, False), scratch(step * k, len(layer.weight))
    for first in range(start, stop, step):
        centres = slice(first, min(first + step, stop))
        encoded = _fill(graph, layer, encoder, value_panels, bf16, centres, memory).encoded
        result = results[: len(encoded)]
        matmul(encoded, panels, result, bf16, False)
        _pool_runs(result, pooling.sign, best.values[centres], best.winners[centres])
        if len(layer.offset):
            add_to_runs(layer.offset[centres], best.values[centres])
            if pooling.measure:
                add_to_runs(layer.offset[centres], result)
        if pooling.measure:
            tally_tile(result, (first - start) * k, tally)
    return (stop - start) * k, tally


@helper
def _unpool_runs(x: Array, weight: Array, winners: Array, grad: Array, grad_x: Array, grad_weight: Array) -> None:
    k = len(x) // len(grad)
    for i in range(len(grad)):
        run = slice(i * k, (i + 1) * k)
        reach_winners(x[run], weight, winners[i], grad[i], grad_x[run], grad_weight)


@kernel
def _backward(
    start: int, stop: int, graph: Graph, layer: Layer, encoder: Encoder, bf16: bool, back: _Flow, grads: _Gradients
) -> tuple[Array, Array, Array, Array, Array]:
    k, width, size = graph.indices.shape[1], graph.centre.shape[1], centres_per_cloud(graph)
    step = 2 * centres_per_tile(k)  # The weights' gradients are read and written once a tile.
    slope_panels = pack(back.slope, bf16)
    value_panels, back_panels = pack_transposed(encoder.weight, bf16), pack(encoder.weight, bf16)
    memory = _make_tiles(graph, encoder, step * k, True)
    spare = scratch(step * k, width)
    grad_queries = scratch(step * k if len(grads.points) else 0, QUERIES)
    grad_table, grad_weight, gram = cleared(3, width), cleared(len(layer.weight), width), cleared(width, width)
    grad_value_weight, grad_value_bias = cleared(len(encoder.weight), width), cleared(1, len(encoder.weight))
    for cloud in range(start, stop):
        clear(grads.graph.neighbour[cloud])
        for first in range(cloud * size, (cloud + 1) * size, step):
            centres = slice(first, min(first + step, (cloud + 1) * size))
            edges, hidden, query, value, encoded = _fill(graph, layer, encoder, value_panels, bf16, centres, memory)
            flowing = spare[: len(edges)]
            matmul(encoded, slope_panels, flowing, bf16, False)
            add_to_runs(back.intercepts[centres] if len(layer.offset) else back.intercepts, flowing)
            _unpool_runs(encoded, layer.weight, back.winners[centres], back.grad[centres], flowing, grad_weight)
            add_gram(encoded, gram, bf16)
            clear(grads.sums[centres])
            sum_runs(encoded, grads.sums[centres])
            if len(encoder.weight):
                encode_backward(query, hidden, value, encoder.bias, encoder.summed, flowing, grad_queries[: len(edges)])
                scatter_queries(grad_queries[: len(edges)], graph, first, grads.points)
                sum_runs(value, grad_value_bias)
                matmul(transposed(value), pack(hidden, bf16), grad_value_weight, bf16, True)
                matmul(value, back_panels, flowing, bf16, True)
            activate_tile_backward(edges, layer.table, layer.slope, flowing, edges, grad_table)
            scatter(edges, first, grads.graph)
    return grad_table, grad_weight, gram, grad_value_weight, grad_value_bias


def _stages(inputs: _Inputs) -> tuple[Graph, Layer, Encoder]:
    return (
        graph_of(inputs.neighbour, inputs.centre, inputs.indices),
        Layer(inputs.table, inputs.slope, inputs.weight, inputs.offset.flatten(0, 1)),
        Encoder(inputs.points, inputs.value_weight, inputs.value_bias, inputs.summed),
    )


@takes_fields_of(_Inputs)
def _pool(*fields: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    inputs = _Inputs(*fields)
    check_indices(inputs.indices, inputs.neighbour.shape[1])
    out, winners = (empty(*inputs.centre.shape[:2], len(inputs.sign)) for _ in range(2))
    best, pooling = _Best(rows_of(out), rows_of(winners)), Pooling(inputs.sign, inputs.measure)
    tallies = launch(_forward, len(best.values), *_stages(inputs), inputs.bf16, pooling, best)
    return out, *measured(inputs.measure, tallies), winners


def _fake(*fields: Any) -> tuple[Tensor, ...]:
    inputs = _Inputs(*fields)
    out, *moments = unfilled_pooling(inputs.sign, *inputs.indices.shape[:2])
    return out, *moments, unfilled(out, *out.shape)


@torch.autocast("cpu", enabled=False)
def _gradient(back: Backward, *fields: Any) -> tuple[Tensor, ...]:
    inputs = _Inputs(*fields)
    grad, grad_mean, grad_variance, _ = back.grads
    mean, winners = back.kept
    weight, k = inputs.weight.float(), inputs.indices.shape[2]
    # Through the moments, the result of an edge x gets the gradient `x @ scaled.T + steady`.
    _, scale, shift = moments_gradient(mean, grad_mean, grad_variance, inputs.indices.numel())
    scaled = weight * scale[:, None]
    steady = (rows_of(inputs.offset) - mean if len(inputs.offset) else -mean[None]) * scale + shift
    flow = _Flow(rows_of(grad), rows_of(winners), slope=weight.T @ scaled, intercepts=steady @ weight)

    neighbour, centre, sums = (empty(*like.shape) for like in (inputs.neighbour, inputs.centre, inputs.centre))
    wants_points = back.wanted[_Inputs._fields.index("points")]
    points = empty(*(inputs.points if wants_points else _NO_BATCH).shape).zero_()
    grads = _Gradients(graph_of(neighbour, centre, inputs.indices), points, rows_of(sums))
    parts = launch(_backward, len(inputs.indices), *_stages(inputs), inputs.bf16, flow, grads)
    table, grad_weight, gram, value_weight, value_bias = map(add_up, zip(*parts, strict=True))

    grad_weight += scaled @ (gram.tril() + gram.tril(-1).T) + steady.T @ grads.sums.sum_to_size(len(steady), len(gram))
    offset = grad + sums @ scaled.T + k * steady.view(grad.shape) if len(inputs.offset) else empty(0, 0, 0)
    return neighbour, centre, table, grad_weight, offset, points, value_weight, value_bias[0]


_operator = register("pool_edge_layer", Operator(_pool, _fake, _gradient, differentiable=8, kept=(1, 3)))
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
    return with_moments(edges, pooling, *_operator(*inputs)[:3])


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
