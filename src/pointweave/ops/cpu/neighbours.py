"""k nearest neighbours, in float32: by brute force in space and in feature space, and by tree in large clouds.

A ball query is the same search, with a limit on the squared distance.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.cpu.matmul import BLOCK, matmul, pack_transposed, transposed
from pointweave.ops.cpu.runtime import Array, cleared, helper, kernel, lengths_of, rows_in, scratch
from pointweave.ops.cpu.selection import Workspace, insert, make_workspace, select
from pointweave.ops.cpu.simd import LANES, at, bits, inside, lanes, lowest_bit, on_stack, splat, total, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.cpu.tree import CHILD, DEEPEST, START, STOP, Tree, build_tree

_LEAF_SIZE = 64
_STRIP = BLOCK // 2


@helper
def _squares(axes: Array, c: Any, x: float, y: float, z: float) -> Any:
    dx, dy, dz = axes[0, c] - x, axes[1, c] - y, axes[2, c] - z
    return dx * dx + dy * dy + dz * dz


@helper
def squared_distances(axes: Array, c: Any, x: float, y: float, z: float) -> Any:
    return where(inside(c), _squares(axes, c, x, y, z), np.inf)


@helper
def _scan_space(
    query: Array, axes: Array, limit: np.float32, distances: Array, workspace: Workspace, out: Array
) -> None:
    whole = axes.shape[1] // LANES * LANES
    for row in range(len(query)):
        x, y, z = query[row, 0], query[row, 1], query[row, 2]
        for lane in range(0, whole, LANES):  # Without a mask, which is slow on AVX2.
            distances[at(lane, lane + LANES)] = _squares(axes, at(lane, lane + LANES), x, y, z)
        for lane in range(whole, len(distances), LANES):
            distances[at(lane, lane + LANES)] = squared_distances(axes, at(lane, axes.shape[1]), x, y, z)
        select(distances, limit, workspace, out[row][: axes.shape[1]])


@kernel
def _search_space(
    start: int, stop: int, query: Array, support: Array, lengths: Array, query_lengths: Array, limit: float, out: Array
) -> None:
    _, queries, k = out.shape
    for cloud in range(start // queries, (stop - 1) // queries + 1):
        begin, end = rows_in(cloud, queries, start, stop)
        end = min(end, query_lengths[cloud])
        if begin < end and lengths[cloud]:
            padded, workspace = make_workspace(lengths[cloud], k)
            axes = transposed(support[cloud][: lengths[cloud]])
            distances = scratch(1, padded)[0]
            _scan_space(query[cloud][begin:end], axes, np.float32(limit), distances, workspace, out[cloud][begin:end])


@helper
def _lift_support(support: Array, mean: Array, out: Array) -> None:
    """Rows (-2 s, |s|^2), about the mean so that the expanded square keeps its digits. Padding is infinitely far."""
    size, width = support.shape
    for row in range(size):
        for c in lanes(width):
            mean[c] += support[row, c] * (1 / size)
    for row in range(len(out)):
        squares = splat(0 if row < size else np.inf)
        for c in lanes(width):
            centred = support[row, c] - mean[c] if row < size else splat(0)
            out[row, c] = centred * -2
            squares += centred * centred
        out[row, width] = total(squares)


@helper
def _lift_queries(query: Array, mean: Array, out: Array) -> None:
    """Rows (q, 1), whose products with the lifted support are the squared distances, less |q|^2."""
    for row in range(len(query)):
        for c in lanes(len(mean)):
            out[row, c] = query[row, c] - mean[c]
        out[row, len(mean)] = 1


@helper
def _select_rows(distances: Array, size: int, workspace: Workspace, out: Array) -> None:
    for row in range(len(out)):
        select(distances[row], np.float32(np.inf), workspace, out[row][:size])


@kernel
def _search_features(
    start: int, stop: int, query: Array, support: Array, lengths: Array, query_lengths: Array, out: Array
) -> None:
    queries, width = query.shape[1:]
    padded, workspace = make_workspace(support.shape[1], out.shape[2])
    left, right = scratch(_STRIP, width + 1), scratch(padded, width + 1)
    strip = scratch(_STRIP, padded)
    for cloud in range(start // queries, (stop - 1) // queries + 1):
        begin, end = rows_in(cloud, queries, start, stop)
        end = min(end, query_lengths[cloud])
        size = lengths[cloud]
        if begin >= end or not size:
            continue
        mean = cleared(1, width)[0]
        _lift_support(support[cloud][:size], mean, right)
        panels = pack_transposed(right, False)
        for first in range(begin, end, _STRIP):
            count = min(_STRIP, end - first)
            _lift_queries(query[cloud][first : first + count], mean, left)
            matmul(left[:count], panels, strip[:count], False, False)
            _select_rows(strip, size, workspace, out[cloud][first : first + count])


@kernel
def _plant(start: int, stop: int, support: Array) -> Tree:
    return build_tree(support, _LEAF_SIZE)


@helper
def _box_distance(boxes: Array, node: int, query: Array, row: int) -> np.float32:
    squared = np.float32(0)
    for axis in range(3):
        below, above = boxes[node, axis] - query[row, axis], query[row, axis] - boxes[node, 3 + axis]
        outside = max(below, above, np.float32(0))
        squared += outside * outside
    return squared


@helper
def _descend(
    query: Array, tree: Tree, limit: np.float32, nearest: Array, pending: Array, reach: Array, out: Array
) -> None:
    """Depth first, the nearer child first. `pending` is the stack of nodes, and `reach` their distances."""
    axes, order, nodes, boxes = tree
    k = len(nearest)
    beyond = np.nextafter(limit, np.float32(np.inf))
    found = on_stack(1)[0]
    for row in range(len(query)):
        x, y, z = query[row, 0], query[row, 1], query[row, 2]
        indices = out[row][:k]
        for j in range(k):
            # With no limit, even a query that is not a number gets valid indices.
            nearest[j], indices[j] = beyond, -1 if limit < np.inf else j
        pending[0], reach[0], depth = 0, 0, 1
        while depth:
            depth -= 1
            node = pending[depth]
            if not reach[depth] < nearest[k - 1]:
                continue
            child = nodes[node, CHILD]
            if child:
                first, second = _box_distance(boxes, child, query, row), _box_distance(boxes, child + 1, query, row)
                pending[depth], pending[depth + 1] = child + (first <= second), child + (not first <= second)
                reach[depth], reach[depth + 1] = max(first, second), min(first, second)
                depth += 2
                continue
            for lane in range(nodes[node, START], nodes[node, STOP], LANES):
                found[at(0, LANES)] = distances = squared_distances(axes, at(lane, nodes[node, STOP]), x, y, z)
                nearer = bits(distances < nearest[k - 1])
                while nearer:
                    i = lowest_bit(nearer)
                    nearer &= nearer - 1
                    if found[i] < nearest[k - 1]:
                        insert(found[i], order[lane + i], nearest, indices)


@kernel
def _search_tree(start: int, stop: int, query: Array, tree: Tree, limit: float, out: Array) -> None:
    nearest = scratch(1, min(out.shape[1], len(tree.order)))[0]
    pending = np.empty(DEEPEST, np.int32)
    reach = scratch(1, DEEPEST)[0]
    _descend(query[start:stop], tree, np.float32(limit), nearest, pending, reach, out[start:stop])


def _search(
    query: Tensor, support: Tensor, radius: float, k: int, lengths: Tensor | None, query_lengths: Tensor | None
) -> Tensor:
    clouds, queries, width = query.shape
    limit = radius * radius
    out = query.new_empty(clouds, queries, k, dtype=torch.long)
    if lengths is not None or query_lengths is not None:
        out.fill_(-1)
    sizes, query_sizes = lengths_of(support, lengths), lengths_of(query, query_lengths)
    if width != 3:
        launch(_search_features, clouds * queries, query, support, sizes, query_sizes, out, grain=128)
    elif support.shape[1] <= min(256 * (k + 2), 8192) or queries <= 512:  # A tree pays sooner for few neighbours.
        launch(_search_space, clouds * queries, query, support, sizes, query_sizes, limit, out, grain=128)
    else:
        for cloud in np.flatnonzero(sizes).tolist():
            [tree] = launch(_plant, 1, support[cloud, : sizes[cloud]])
            launch(_search_tree, int(query_sizes[cloud]), query[cloud], tree, limit, out[cloud])
    return out


def knn(
    query: Tensor, support: Tensor, k: int, lengths: Tensor | None = None, query_lengths: Tensor | None = None
) -> Tensor:
    return _search(query, support, np.inf, k, lengths, query_lengths)


def ball_query(
    query: Tensor,
    support: Tensor,
    radius: float,
    k: int,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Tensor:
    return _search(query, support, radius, k, lengths, query_lengths)
