"""k nearest neighbours, in float32: by brute force in space and in feature space, and by tree in large clouds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.cpu.matmul import BLOCK, matmul, pack_transposed, transposed
from pointweave.ops.cpu.runtime import Array, cleared, helper, kernel, rows_in, scratch
from pointweave.ops.cpu.selection import Workspace, insert, make_workspace, select
from pointweave.ops.cpu.simd import LANES, at, bits, inside, lanes, lowest_bit, on_stack, splat, total, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.cpu.tree import CHILD, DEEPEST, START, STOP, Tree, build_tree

_LEAF_SIZE = 64
_STRIP = BLOCK // 2


@helper
def _squared_distances(axes: Array, c: Any, x: float, y: float, z: float) -> Any:
    dx, dy, dz = axes[0, c] - x, axes[1, c] - y, axes[2, c] - z
    return where(inside(c), dx * dx + dy * dy + dz * dz, np.inf)


@helper
def _scan_space(query: Array, axes: Array, distances: Array, workspace: Workspace, out: Array) -> None:
    for row in range(len(query)):
        x, y, z = query[row, 0], query[row, 1], query[row, 2]
        for lane in range(0, len(distances), LANES):
            distances[at(lane, lane + LANES)] = _squared_distances(axes, at(lane, axes.shape[1]), x, y, z)
        select(distances, workspace, out[row])


@kernel
def _search_space(start: int, stop: int, query: Array, support: Array, out: Array) -> None:
    queries = query.shape[1]
    padded, workspace = make_workspace(support.shape[1], out.shape[2])
    for cloud in range(start // queries, (stop - 1) // queries + 1):
        begin, end = rows_in(cloud, queries, start, stop)
        axes = transposed(support[cloud])
        distances = scratch(1, padded)[0]
        _scan_space(query[cloud][begin:end], axes, distances, workspace, out[cloud][begin:end])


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
def _select_rows(distances: Array, workspace: Workspace, out: Array) -> None:
    for row in range(len(out)):
        select(distances[row], workspace, out[row])


@kernel
def _search_features(start: int, stop: int, query: Array, support: Array, out: Array) -> None:
    queries, width = query.shape[1:]
    padded, workspace = make_workspace(support.shape[1], out.shape[2])
    left = scratch(_STRIP, width + 1)
    right = scratch(padded, width + 1)
    strip = scratch(_STRIP, padded)
    for cloud in range(start // queries, (stop - 1) // queries + 1):
        mean = cleared(1, width)[0]
        _lift_support(support[cloud], mean, right)
        panels = pack_transposed(right, False)
        begin, end = rows_in(cloud, queries, start, stop)
        for first in range(begin, end, _STRIP):
            count = min(_STRIP, end - first)
            _lift_queries(query[cloud][first : first + count], mean, left)
            matmul(left[:count], panels, strip[:count], False, False)
            _select_rows(strip, workspace, out[cloud][first : first + count])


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
def _descend(query: Array, tree: Tree, nearest: Array, pending: Array, reach: Array, out: Array) -> None:
    """Depth first, the nearer child first. `pending` is the stack of nodes, and `reach` their distances."""
    axes, order, nodes, boxes = tree
    k = len(nearest)
    found = on_stack(1)[0]
    for row in range(len(query)):
        x, y, z = query[row, 0], query[row, 1], query[row, 2]
        indices = out[row]
        for j in range(k):
            nearest[j], indices[j] = np.inf, j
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
                found[at(0, LANES)] = distances = _squared_distances(axes, at(lane, nodes[node, STOP]), x, y, z)
                nearer = bits(distances < nearest[k - 1])
                while nearer:
                    i = lowest_bit(nearer)
                    nearer &= nearer - 1
                    if found[i] < nearest[k - 1]:
                        insert(found[i], order[lane + i], nearest, indices)


@kernel
def _search_tree(start: int, stop: int, query: Array, tree: Tree, out: Array) -> None:
    nearest = scratch(1, out.shape[1])[0]
    pending = np.empty(DEEPEST, np.int32)
    reach = scratch(1, DEEPEST)[0]
    _descend(query[start:stop], tree, nearest, pending, reach, out[start:stop])


def knn(query: Tensor, support: Tensor, k: int) -> Tensor:
    clouds, queries, width = query.shape
    out = query.new_empty(clouds, queries, k, dtype=torch.long)
    if width == 3 and support.shape[1] > 8192 and queries > 512:
        for cloud in range(clouds):
            [tree] = launch(_plant, 1, support[cloud])
            launch(_search_tree, queries, query[cloud], tree, out[cloud])
    else:
        search = _search_space if width == 3 else _search_features
        launch(search, clouds * queries, query, support, out, grain=128)
    return out
