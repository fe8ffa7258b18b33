"""The channel encoder's attention on a tile of edges (Eq. 1 and 4 to 7 of its paper), and its gradient."""

import numpy as np

from pointweave.ops.cpu.edge_tiles import Graph, cloud_of
from pointweave.ops.cpu.runtime import Array, helper
from pointweave.ops.cpu.simd import LANES, at, exp, lanes, maximum, on_stack, position, splat, total, where

QUERIES = 6  # (x_i, x_j - x_i)


@helper
def gather_queries(graph: Graph, points: Array, first: int, query: Array) -> None:
    indices = graph.indices
    size = points.shape[1]
    k = indices.shape[1]
    for i in range(len(query) // k):
        cloud = cloud_of(graph, first + i)
        for axis in range(3):
            own = points[cloud, first + i - cloud * size, axis]
            for j in range(k):
                query[i * k + j, axis] = own
                query[i * k + j, 3 + axis] = points[cloud, indices[first + i, j], axis] - own


@helper
def scatter_queries(grad_query: Array, graph: Graph, first: int, grad_points: Array) -> None:
    indices = graph.indices
    size = grad_points.shape[1]
    k = indices.shape[1]
    for i in range(len(grad_query) // k):
        cloud = cloud_of(graph, first + i)
        for j in range(k):
            for axis in range(3):
                of_own, of_offset = grad_query[i * k + j, axis], grad_query[i * k + j, 3 + axis]
                grad_points[cloud, first + i - cloud * size, axis] += of_own - of_offset
                grad_points[cloud, indices[first + i, j], axis] += of_offset


@helper
def _extremes(query: Array, row: int) -> tuple[float, float]:
    low = high = query[row, 0]
    for q in range(1, QUERIES):
        low, high = min(low, query[row, q]), max(high, query[row, q])
    return low, high


@helper
def encode(query: Array, key: Array, value: Array, bias: Array, summed: bool, out: Array) -> None:
    width = key.shape[1]
    for row in range(len(key)):
        low, high = _extremes(query, row)
        for c in lanes(width):
            keys = key[row, c]
            peak = maximum(keys * low, keys * high)
            weights, kept = splat(0), splat(0.0 if summed else -np.inf)
            for q in range(QUERIES):
                v = at(q * width + position(c), (q + 1) * width)
                weight = exp(keys * query[row, q] - peak)
                response = weight * (value[row, v] + bias[v])
                weights += weight
                kept = kept + response if summed else maximum(kept, response)
            out[row, c] = kept / weights


@helper
def encode_backward(
    query: Array, key: Array, value: Array, bias: Array, summed: bool, grad: Array, grad_query: Array
) -> None:
    """Replace `grad` by the keys' gradient and `value` by its own. An empty `grad_query` is skipped."""
    width = key.shape[1]
    every = at(0, LANES)
    weight, responses, of_query = on_stack(QUERIES), on_stack(QUERIES), on_stack(QUERIES)
    for row in range(len(key)):
        low, high = _extremes(query, row)
        for q in range(QUERIES):
            of_query[q, every] = 0
        for c in lanes(width):
            keys = key[row, c]
            peak = maximum(keys * low, keys * high)
            weights, winner = splat(0), splat(0)
            kept = splat(0.0 if summed else -np.inf)
            for q in range(QUERIES):
                v = at(q * width + position(c), (q + 1) * width)
                weight[q, every] = share = exp(keys * query[row, q] - peak)
                responses[q, every] = response = share * (value[row, v] + bias[v])
                weights += share
                winner = where(response > kept, q, winner)
                kept = kept + response if summed else maximum(kept, response)
            normaliser = 1 / weights
            of_key = splat(0)
            of_response = grad[row, c]
            for q in range(QUERIES):
                attention = weight[q, every] * normaliser
                won = splat(1) if summed else where(winner == q, 1, 0)
                value[row, at(q * width + position(c), (q + 1) * width)] = of_response * won * attention
                of_logit = of_response * normaliser * (won * responses[q, every] - attention * kept)
                of_key += of_logit * query[row, q]
                of_query[q, every] += of_logit * keys
            grad[row, c] = of_key
        if len(grad_query):
            for q in range(QUERIES):
                grad_query[row, q] = total(of_query[q, every])
