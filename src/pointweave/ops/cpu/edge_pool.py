"""Aggregation of edges as they are, one centre at a time."""

from typing import Any

import torch
from torch import Tensor

from pointweave.ops.checks import check_edges, check_indices, check_shapes
from pointweave.ops.cpu.edge_tiles import Graph, Unpooling, centres_per_cloud, gather, pool, scatter, unpool
from pointweave.ops.cpu.norm import MEAN, SQUARES, merge, tally_tile
from pointweave.ops.cpu.runtime import Array, clear, cleared, empty, helper, kernel, rows_of, scratch
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register
from pointweave.ops.pooled import fake_pool_edges, moments_gradient, with_moments
from pointweave.ops.records import Edges, Pooled, Pooling


@helper
def _pool_centres(start: int, stop: int, graph: Graph, pooling: Pooling, tile: Array, tally: Array, out: Array) -> None:
    for centre in range(start, stop):
        gather(graph, centre, tile)
        pool(tile, pooling.sign, out[centre : centre + 1])
        if pooling.measure:
            tally_tile(tile, (centre - start) * len(tile), tally)


@kernel
def _forward(start: int, stop: int, graph: Graph, pooling: Pooling, out: Array) -> tuple[int, Array]:
    tile = scratch(graph.indices.shape[1], out.shape[1])
    tally = cleared(4, out.shape[1])
    _pool_centres(start, stop, graph, pooling, tile, tally, out)
    return (stop - start) * len(tile), tally


@helper
def _unpool_cloud(cloud: int, graph: Graph, unpooling: Unpooling, tile: Array, grad_graph: Graph) -> None:
    size = centres_per_cloud(graph)
    clear(grad_graph.neighbour[cloud])
    for centre in range(cloud * size, (cloud + 1) * size):
        gather(graph, centre, tile)
        unpool(tile, unpooling.sign, unpooling.grad[centre : centre + 1], unpooling.through_moments)
        scatter(tile, centre, grad_graph)


@kernel
def _backward(start: int, stop: int, graph: Graph, unpooling: Unpooling, grad_graph: Graph) -> None:
    tile = scratch(graph.indices.shape[1], graph.centre.shape[1])
    for cloud in range(start, stop):
        _unpool_cloud(cloud, graph, unpooling, tile, grad_graph)


def graph_of(neighbour: Tensor, centre: Tensor, indices: Tensor) -> Graph:
    return Graph(neighbour, rows_of(centre), rows_of(indices))


def unpooling_of(back: Backward, sign: Tensor, indices: Tensor) -> Unpooling:
    grad, grad_mean, grad_variance = back.grads
    [mean] = back.kept
    return Unpooling(sign, rows_of(grad), moments_gradient(mean, grad_mean, grad_variance, indices.numel()))


def measured(measure: bool, tallies: list[Any]) -> tuple[Tensor, Tensor]:
    """The edges' mean and variance, or zeros where they were not asked for."""
    if measure:
        return merge(tallies)
    _, untouched = tallies[0]
    return torch.from_numpy(untouched[MEAN]), torch.from_numpy(untouched[SQUARES])


def _pool(
    neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor, Tensor]:
    check_indices(indices, neighbour.shape[1])
    graph = graph_of(neighbour, centre, indices)
    out = empty(*centre.shape)
    tallies = launch(_forward, len(graph.centre), graph, Pooling(sign, measure), rows_of(out), grain=32)
    return out, *measured(measure, tallies)


def _gradient(
    back: Backward, neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor]:
    unpooling = unpooling_of(back, sign, indices)
    grads = empty(*neighbour.shape), empty(*centre.shape)
    launch(_backward, len(indices), graph_of(neighbour, centre, indices), unpooling, graph_of(*grads, indices))
    return grads


_operator = register("pool_edges", Operator(_pool, fake_pool_edges, _gradient, differentiable=2, kept=(1,)))


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    check_edges(edges)
    check_shapes((pooling.sign, edges.centre.shape[2:]))
    return with_moments(edges, pooling, *_operator(*edges, *pooling))
