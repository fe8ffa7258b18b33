"""k nearest neighbours, in float32: by brute force in space and in feature space, and by tree in large clouds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.cpu.matmul import BLOCK, matmul, pack, transposed
from pointweave.ops.cpu.runtime import Array, cleared, helper, kernel, launch, rows_in, rows_of, scratch
from pointweave.ops.cpu.selection import insert, make_workspace, select
from pointweave.ops.cpu.simd import LANES, at, bits, inside, lanes, lowest_bit, splat, total, where
from pointweave.ops.cpu.tree import CHILD, DEEPEST, START, STOP, Tree, build_tree

_LEAF_SIZE = 64


@helper
def _squared_distances(axes: Array, c: Any, x: float, y: float, z: float) -> Any:
    dx, dy, dz = axes[0, c] - x, axes[1, c] - y, axes[2, c] - z
    return where(inside(c), dx * dx + dy * dy + dz * dz, np.inf)


@kernel
def _search_space(start: int, stop: int, query: Array, support: Array, out: Array) -> None:
    queries, size = query.shape[1], support.shape[1]
    padded, workspace = make_workspace(size, out.shape[1])
    distances = scratch(1, padded)
    for cloud in range(start // queries, (stop - 1) // queries + 1):
        axes = transposed(support[cloud])
        begin, end = rows_in(cloud, queries, start, stop)
        for row in range(begin, end):
            x, y, z = query[cloud, row, 0], query[cloud, row, 1], query[cloud, row, 2]
            for lane in range(0, padded, LANES):
                distances[0, at(lane, lane + LANES)] = _squared_distances(axes, at(lane, size), x, y, z)
            select(distances, 0, workspace, out, cloud * queries + row)


@kernel
def _search_features(start: int, stop: int, query: Array, support: Array, out: Array) -> None:
    """`|s|^2 - 2 q.s` as one product of (q, 1) with (-2 s, |s|^2), about the support's mean to keep its digits."""
    queries, (size, width) = query.shape[1], support.shape[1:]
    padded, workspace = make_workspace(size, out.shape[1])
    left, right, strip = scratch(BLOCK // 2, width + 1), cleared(padded, width + 1), scratch(BLOCK // 2, padded)
    for cloud in range(start // queries, (stop - 1) // queries + 1):
        mean = cleared(1, width)
        for row in range(size):
            for c in lanes(width):
                mean[0, c] += support[cloud, row, c] * (1 / size)
        for row in range(padded):
            squares = splat(0 if row < size else np.inf)
            for c in lanes(width if row < size else 0):
                centred = support[cloud, row, c] - mean[0, c]
                right[row, c], squares = centred * -2, squares + centred * centred
            right[row, width] = total(squares)
        panels = pack(transposed(right), False)
        begin, end = rows_in(cloud, queries, start, stop)
        for first in range(begin, end, len(left)):
            count = min(len(left), end - first)
            for row in range(count):
                for c in lanes(width):
                    left[row, c] = query[cloud, first + row, c] - mean[0, c]
                left[row, width] = 1
            matmul(left[:count], panels, strip[:count], False, False)
            for row in range(count):
                select(strip, row, workspace, out, cloud * queries + first + row)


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


@kernel
def _search_tree(start: int, stop: int, query: Array, tree: Tree, out: Array) -> None:
    axes, order, nodes, boxes = tree
    k = out.shape[1]
    nearest, found = scratch(1, k)[0], scratch(1, LANES)[0]
    pending, reach = np.empty(DEEPEST, np.int32), scratch(1, DEEPEST)[0]
    for row in range(start, stop):
        x, y, z, indices = query[row, 0], query[row, 1], query[row, 2], out[row]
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
                    i, nearer = lowest_bit(nearer), nearer & (nearer - 1)
                    if found[i] < nearest[k - 1]:
                        insert(found[i], order[lane + i], nearest, indices)


def knn(query: Tensor, support: Tensor, k: int) -> Tensor:
    clouds, queries, width = query.shape
    out = torch.empty(clouds, queries, k, dtype=torch.long)
    if width == 3 and support.shape[1] > 8192 and queries > 512:
        for cloud in range(clouds):
            [tree] = launch(_plant, 1, support[cloud])
            launch(_search_tree, queries, query[cloud], tree, out[cloud])
    else:
        search = _search_space if width == 3 else _search_features
        launch(search, clouds * queries, query, support, rows_of(out), grain=128)
    return out
