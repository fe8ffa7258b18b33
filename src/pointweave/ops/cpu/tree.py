"""A k-d tree, which lets sampling and neighbour search skip most of a large cloud."""

from typing import NamedTuple

import numpy as np

from pointweave.ops.cpu.matmul import transposed
from pointweave.ops.cpu.runtime import Array, allocator, helper, scratch
from pointweave.ops.cpu.simd import LANES, at, inside, largest, maximum, splat, where

START, STOP, CHILD = range(3)  # A node's points, and its first child: 0 for a leaf; the second child comes next.
DEEPEST = 1024  # Each level halves a box's longest side or its points, and float32 spans 277 powers of two.


class Tree(NamedTuple):
    axes: Array  # (3, N): the coordinates, in tree order
    order: Array  # (N,): each point's original index
    nodes: Array  # (n, 3): START, STOP and CHILD
    boxes: Array  # (n, 6): each node's lows, then its highs


@helper
def _bound(axes: Array, start: int, stop: int, box: Array) -> int:
    """Fill in the box of a range of points, and return its longest axis."""
    longest = 0
    for axis in range(3):
        below = above = splat(-np.inf)
        for lane in range(start, stop, LANES):
            c = at(lane, stop)
            below = maximum(where(inside(c), 0 - axes[axis, c], -np.inf), below)
            above = maximum(where(inside(c), axes[axis, c], -np.inf), above)
        box[axis], box[3 + axis] = -largest(below), largest(above)
        if box[3 + axis] - box[axis] > box[3 + longest] - box[longest]:
            longest = axis
    return longest


@helper
def _partition(axes: Array, order: Array, axis: int, middle: float, start: int, stop: int, spare: Array) -> np.intp:
    """Stable, so each leaf keeps its points in their original order, and free of branches."""
    spare_axes, spare_order = spare
    left, right = np.uintp(start), np.uintp(0)
    for i in range(np.uintp(start), np.uintp(stop)):
        goes_left = np.uintp(axes[axis, i] < middle)
        for coordinate in range(3):
            axes[coordinate, left] = spare_axes[coordinate, right] = axes[coordinate, i]
        order[left] = spare_order[right] = order[i]
        left, right = left + goes_left, right + np.uintp(1) - goes_left
    for coordinate in range(3):
        for i in range(right):
            axes[coordinate, left + i] = spare_axes[coordinate, i]
    for i in range(right):
        order[left + i] = spare_order[i]
    return np.intp(left)


@allocator
def build_tree(points: Array, leaf_size: int) -> Tree:
    size = len(points)
    axes = transposed(points)
    order = np.empty(size, np.int32)
    for i in range(size):
        order[i] = i
    most = 2 * size if size > leaf_size else 1  # The worst case; pages that stay untouched cost nothing.
    nodes = np.empty((most, 3), np.int32)
    boxes = scratch(most, 6)
    spare = scratch(3, size), np.empty(size, np.int32)
    nodes[0, START], nodes[0, STOP] = 0, size
    node, count = 0, 1
    while node < count:
        start, stop = np.intp(nodes[node, START]), np.intp(nodes[node, STOP])
        axis = _bound(axes, start, stop, boxes[node])
        nodes[node, CHILD] = count if stop - start > leaf_size else 0
        if nodes[node, CHILD]:
            middle = np.float32(boxes[node, axis] / 2 + boxes[node, 3 + axis] / 2)
            split = _partition(axes, order, axis, middle, start, stop, spare)
            if not start < split < stop:  # Equal points.
                split = (start + stop) // 2
            nodes[count, START], nodes[count, STOP] = start, split
            nodes[count + 1, START], nodes[count + 1, STOP] = split, stop
            count += 2
        node += 1
    return Tree(axes, order, nodes[:count], boxes[:count])
