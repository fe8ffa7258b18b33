"""Sums over each centre's neighbours, weighted by a softmax of its edges: over the neighbours, or over the channels."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.checks import check_edges, check_indices, check_shapes
from pointweave.ops.cpu.edge_pool import graph_of
from pointweave.ops.cpu.edge_tiles import Graph, centres_per_cloud, cloud_of, gather, scatter
from pointweave.ops.cpu.norm import activate_tile, activate_tile_backward, table_of
from pointweave.ops.cpu.runtime import Array, add_up, clear, cleared, empty, helper, kernel, rows_of, scratch
from pointweave.ops.cpu.simd import at, exp, inside, lanes, largest, maximum, position, splat, total, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.records import Activation, Edges


class Scoring(NamedTuple):
    table: Array  # The activation's table and slope.
    slope: float
    mixing: bool  # Whether the softmax is over the channels.


class _Gradients(NamedTuple):
    graph: Graph
    values: Array


class _Memory(NamedTuple):
    edges: Array  # (k, C)
    weights: Array  # (k, C)
    spare: Array  # (C,)
    grad_table: Array  # (3, C), summed over a thread's clouds


@helper
def _softmax_of_columns(tile: Array) -> None:
    for c in lanes(tile.shape[1]):
        peak, sums = splat(-np.inf), splat(0)
        for j in range(len(tile)):
            peak = maximum(peak, tile[j, c])
        for j in range(len(tile)):
            tile[j, c] = weight = exp(tile[j, c] - peak)
            sums += weight
        share = 1 / sums
        for j in range(len(tile)):
            tile[j, c] *= share


@helper
def _softmax_of_rows(tile: Array) -> None:
    for j in range(len(tile)):
        peaks, sums = splat(-np.inf), splat(0)
        for c in lanes(tile.shape[1]):
            peaks = maximum(peaks, where(inside(c), tile[j, c], -np.inf))
        peak = largest(peaks)
        for c in lanes(tile.shape[1]):
            sums += where(inside(c), exp(tile[j, c] - peak), 0)
        share = 1 / total(sums)
        for c in lanes(tile.shape[1]):
            tile[j, c] = exp(tile[j, c] - peak) * share


@helper
def _weigh(graph: Graph, scoring: Scoring, centre: int, edges: Array, weights: Array) -> None:
    gather(graph, centre, edges)
    activate_tile(edges, scoring.table, scoring.slope, weights)
    if scoring.mixing:
        _softmax_of_rows(weights)
    else:
        _softmax_of_columns(weights)


@helper
def _attend(weights: Array, values: Array, sources: Array, out: Array) -> None:
    for c in lanes(len(out)):
        blend = splat(0)
        for j in range(len(sources)):
            blend += weights[j, c] * values[sources[j], c]
        out[c] = blend


@helper
def _attend_backward(weights: Array, values: Array, sources: Array, grad: Array, grad_values: Array) -> None:
    """Replace the weights by their scores' gradient."""
    for c in lanes(len(grad)):
        blend = splat(0)
        for j in range(len(sources)):
            blend += weights[j, c] * values[sources[j], c]
        for j in range(len(sources)):
            of_value = weights[j, c] * grad[c]
            grad_values[sources[j], c] += of_value
            weights[j, c] = of_value * (values[sources[j], c] - blend)


@helper
def _mix(weights: Array, values: Array, sources: Array, out: Array) -> None:
    width = values.shape[1]
    for head in range(weights.shape[1]):
        for c in lanes(width):
            blend = splat(0)
            for j in range(len(sources)):
                blend += values[sources[j], c] * weights[j, head]
            out[at(head * width + position(c), (head + 1) * width)] = blend


@helper
def _mix_backward(weights: Array, values: Array, sources: Array, grad: Array, grad_values: Array, spare: Array) -> None:
    """Replace the weights by their scores' gradient."""
    heads, width = weights.shape[1], values.shape[1]
    for j in range(len(sources)):
        expected = np.float32(0)
        for head in range(heads):
            products = splat(0)
            for c in lanes(width):
                of_blend = grad[at(head * width + position(c), (head + 1) * width)]
                grad_values[sources[j], c] += of_blend * weights[j, head]
                products += of_blend * values[sources[j], c]
            spare[head] = total(products)
            expected += weights[j, head] * spare[head]
        for head in range(heads):
            weights[j, head] *= spare[head] - expected


@helper
def _sum_centres(start: int, stop: int, graph: Graph, scoring: Scoring, values: Array, tile: Array, out: Array) -> None:
    for centre in range(start, stop):
        _weigh(graph, scoring, centre, tile, tile)
        if scoring.mixing:
            _mix(tile, values[cloud_of(graph, centre)], graph.indices[centre], out[centre])
        else:
            _attend(tile, values[cloud_of(graph, centre)], graph.indices[centre], out[centre])


@kernel
def _forward(start: int, stop: int, graph: Graph, scoring: Scoring, values: Array, out: Array) -> None:
    _sum_centres(start, stop, graph, scoring, values, scratch(graph.indices.shape[1], graph.centre.shape[1]), out)


@helper
def _cloud_backward(
    cloud: int, graph: Graph, scoring: Scoring, values: Array, grad: Array, grads: _Gradients, memory: _Memory
) -> None:
    edges, weights, spare, grad_table = memory
    size = centres_per_cloud(graph)
    clear(grads.graph.neighbour[cloud])
    clear(grads.values[cloud])
    for centre in range(cloud * size, (cloud + 1) * size):
        _weigh(graph, scoring, centre, edges, weights)
        if scoring.mixing:
            _mix_backward(weights, values[cloud], graph.indices[centre], grad[centre], grads.values[cloud], spare)
        else:
            _attend_backward(weights, values[cloud], graph.indices[centre], grad[centre], grads.values[cloud])
        activate_tile_backward(edges, scoring.table, scoring.slope, weights, edges, grad_table)
        scatter(edges, centre, grads.graph)


@kernel
def _backward(
    start: int, stop: int, graph: Graph, scoring: Scoring, values: Array, grad: Array, grads: _Gradients
) -> Array:
    k, width = graph.indices.shape[1], graph.centre.shape[1]
    memory = _Memory(scratch(k, width), scratch(k, width), scratch(1, width)[0], cleared(3, width))
    for cloud in range(start, stop):
        _cloud_backward(cloud, graph, scoring, values, grad, grads, memory)
    return memory.grad_table


def _sum(
    table: Tensor, values: Tensor, neighbour: Tensor, centre: Tensor, indices: Tensor, slope: float, mixing: bool
) -> Tensor:
    check_indices(indices, neighbour.shape[1])
    graph = graph_of(neighbour, centre, indices)
    out = empty(*_shape(values, centre, mixing))
    launch(_forward, len(graph.centre), graph, Scoring(table, slope, mixing), values, rows_of(out), grain=32)
    return out


def _shape(values: Tensor, centre: Tensor, mixing: bool) -> tuple[int, ...]:
    clouds, centres, heads = centre.shape
    return clouds, centres, values.shape[2] * (heads if mixing else 1)


def _fake(
    table: Tensor, values: Tensor, neighbour: Tensor, centre: Tensor, indices: Tensor, slope: float, mixing: bool
) -> Tensor:
    return unfilled(values, *_shape(values, centre, mixing))


def _gradient(back: Backward, *inputs: Any) -> tuple[Tensor, ...]:
    table, values, neighbour, centre, indices, slope, mixing = inputs
    of_values, of_neighbour, of_centre = (empty(*like.shape) for like in (values, neighbour, centre))
    graph = graph_of(neighbour, centre, indices)
    grads = _Gradients(graph_of(of_neighbour, of_centre, indices), of_values)
    parts = launch(_backward, len(values), graph, Scoring(table, slope, mixing), values, rows_of(back.grads[0]), grads)
    return add_up(parts), of_values, of_neighbour, of_centre


_operator = register("weigh_edges", Operator(_sum, _fake, _gradient, differentiable=4))


def _weighted_sum(edges: Edges, activation: Activation, values: Tensor, *, mixing: bool) -> Tensor:
    check_edges(edges)
    clouds, size, width = edges.neighbour.shape
    check_shapes((values, (clouds, size, values.shape[-1] if mixing else width)))
    return _operator(table_of(activation, width), values, *edges, float(activation.slope), mixing)


def attend_edges(edges: Edges, activation: Activation, values: Tensor) -> Tensor:
    return _weighted_sum(edges, activation, values, mixing=False)


def mix_edges(edges: Edges, values: Tensor) -> Tensor:
    zeros = torch.zeros(edges.centre.shape[2], dtype=torch.float32)
    return _weighted_sum(edges, Activation(zeros, zeros + 1, zeros, 1.0), values, mixing=True)
