"""The first and last steps of every edge kernel: make a tile of edges, and pool it. Each comes with its gradient.

A tile has one row an edge, with the k edges of a centre side by side. `centres` is a slice of all clouds' centres.
"""

from typing import NamedTuple

import numpy as np

from pointweave.ops.cpu.matmul import BLOCK
from pointweave.ops.cpu.norm import MEAN, SCALE, SHIFT
from pointweave.ops.cpu.runtime import Array, helper
from pointweave.ops.cpu.simd import lanes, maximum, splat, where


class Graph(NamedTuple):
    """`Edges`, with the clouds of the centres run together."""

    neighbour: Array  # (B, N, C)
    centre: Array  # (B * M, C)
    indices: Array  # (B * M, k)


class Unpooling(NamedTuple):
    """What takes the gradient of pooled edges back to each edge."""

    sign: Array  # (C,)
    grad: Array  # (B * M, C)
    through_moments: Array  # (3, C), from `moments_gradient`


@helper
def centres_per_tile(k: int) -> int:
    return 3 * max(1, (BLOCK + k) // (3 * k))  # With an even k, the rows then fill whole tiles of a product.


@helper
def centres_per_cloud(graph: Graph) -> int:
    return len(graph.centre) // len(graph.neighbour)


@helper
def cloud_of(graph: Graph, centre: int) -> int:
    return centre // centres_per_cloud(graph)


@helper
def gather(graph: Graph, first: int, tile: Array) -> None:
    neighbour, centre, indices = graph
    k = indices.shape[1]
    for i in range(len(tile) // k):
        cloud = cloud_of(graph, first + i)
        for j in range(k):
            source = indices[first + i, j]
            for c in lanes(tile.shape[1]):
                tile[i * k + j, c] = neighbour[cloud, source, c] + centre[first + i, c]


@helper
def scatter(grad_tile: Array, first: int, grad_graph: Graph) -> None:
    """The gradient of `gather`. It adds to any of a cloud's points, so one thread must have the whole cloud."""
    neighbour, centre, indices = grad_graph
    k = indices.shape[1]
    for i in range(len(grad_tile) // k):
        cloud = cloud_of(grad_graph, first + i)
        for c in lanes(grad_tile.shape[1]):
            total = splat(0)
            for j in range(k):
                grad = grad_tile[i * k + j, c]
                neighbour[cloud, indices[first + i, j], c] += grad
                total += grad
            centre[first + i, c] = total


@helper
def pool(tile: Array, sign: Array, out: Array) -> None:
    k = len(tile) // len(out)
    for i in range(len(out)):
        for c in lanes(tile.shape[1]):
            best = splat(-np.inf)
            for j in range(k):
                best = maximum(best, tile[i * k + j, c] * sign[c])
            out[i, c] = best * sign[c]


@helper
def unpool(tile: Array, sign: Array, grad: Array, through_moments: Array) -> None:
    """Replace a tile by its gradient: each centre's goes to its first best edge, and the moments' to every edge."""
    k = len(tile) // len(grad)
    for i in range(len(grad)):
        for c in lanes(tile.shape[1]):
            best, winner = splat(-np.inf), splat(0)
            for j in range(k):
                value = tile[i * k + j, c] * sign[c]
                best, winner = maximum(best, value), where(value > best, j, winner)
            mean, scale, shift = through_moments[MEAN, c], through_moments[SCALE, c], through_moments[SHIFT, c]
            for j in range(k):
                tile[i * k + j, c] = (tile[i * k + j, c] - mean) * scale + shift + where(winner == j, grad[i, c], 0)


@helper
def sum_runs(tile: Array, out: Array) -> None:
    """Add each of `len(out)` equal runs of rows to its row of `out`."""
    run = len(tile) // len(out)
    for i in range(len(out)):
        for j in range(run):
            for c in lanes(tile.shape[1]):
                out[i, c] += tile[i * run + j, c]


@helper
def add_to_runs(rows: Array, tile: Array) -> None:
    """Add each row to its run of the tile's rows."""
    run = len(tile) // len(rows)
    for i in range(len(rows)):
        for c in lanes(tile.shape[1]):
            row = rows[i, c]
            for j in range(run):
                tile[i * run + j, c] += row
