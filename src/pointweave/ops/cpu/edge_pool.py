"""Aggregation of edges as they are, one centre at a time."""

from typing import Any

import torch
from torch import Tensor

from pointweave.ops.checks import check_edges, check_indices, check_shapes
from pointweave.ops.cpu.edge_tiles import Graph, gather, pool, scatter, unpool
from pointweave.ops.cpu.norm import MEAN, SQUARES, merge, tally_tile
from pointweave.ops.cpu.runtime import Array, clear, cleared, empty, helper, kernel, rows_of, scratch
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register
from pointweave.ops.pooled import fake_pool_edges, moments_gradient, with_moments
from pointweave.ops.records import Edges, Pooled, Pooling


@helper
def _pool_centres(start: int, stop: int, graph: Graph, pooling: Any, tile: Array, tally: Array, out: Array) -> None:
    sign, measure = pooling
    for centre in range(start, stop):
        gather(graph, centre, tile)
        pool(tile, sign, out[centre : centre + 1])
        if measure:
            tally_tile(tile, (centre - start) * len(tile), tally)


@kernel
def _forward(start: int, stop: int, graph: Graph, pooling: Any, out: Array) -> tuple[int, Array]:
    tile, tally = scratch(graph[2].shape[1], out.shape[1]), cleared(4, out.shape[1])
    _pool_centres(start, stop, graph, pooling, tile, tally, out)
    return (stop - start) * len(tile), tally


@helper
def _unpool_cloud(cloud: int, graph: Graph, of_outputs: tuple[Array, ...], tile: Array, grad_graph: Graph) -> None:
    (sign, grad, through_moments), size = of_outputs, len(graph[1]) // len(graph[0])
    clear(grad_graph[0][cloud])
    for centre in range(cloud * size, (cloud + 1) * size):
        gather(graph, centre, tile)
        unpool(tile, sign, grad[centre : centre + 1], through_moments)
        scatter(tile, centre, grad_graph)


@kernel
def _backward(start: int, stop: int, graph: Graph, of_outputs: tuple[Array, ...], grad_graph: Graph) -> None:
    tile = scratch(graph[2].shape[1], graph[1].shape[1])
    for cloud in range(start, stop):
        _unpool_cloud(cloud, graph, of_outputs, tile, grad_graph)


def graph_of(neighbour: Tensor, centre: Tensor, indices: Tensor) -> Graph:
    return neighbour, rows_of(centre), rows_of(indices)


def measured(measure: bool, tallies: list[Any]) -> tuple[Tensor, Tensor]:
    """The edges' mean and variance, or zeros where they were not asked for."""
    if measure:
        return merge(tallies)
    return torch.from_numpy(tallies[0][1][MEAN]), torch.from_numpy(tallies[0][1][SQUARES])


def _pool(
    neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor, Tensor]:
    check_indices(indices, neighbour.shape[1])
    graph, out = graph_of(neighbour, centre, indices), empty(*centre.shape)
    return out, *measured(measure, launch(_forward, len(graph[1]), graph, (sign, measure), rows_of(out), grain=32))


def _gradient(
    back: Backward, neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, Tensor]:
    grad, grad_mean, grad_variance = back.grads
    of_outputs = sign, rows_of(grad), moments_gradient(back.kept[0], grad_mean, grad_variance, indices.numel())
    grads = empty(*neighbour.shape), empty(*centre.shape)
    launch(_backward, len(indices), graph_of(neighbour, centre, indices), of_outputs, graph_of(*grads, indices))
    return grads


_operator = register("pool_edges", Operator(_pool, fake_pool_edges, _gradient, differentiable=2, kept=(1,)))


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    check_edges(edges)
    check_shapes((pooling.sign, edges.centre.shape[2:]))
    return with_moments(edges, pooling, *_operator(*edges, *pooling))
