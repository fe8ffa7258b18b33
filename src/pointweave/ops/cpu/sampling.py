"""Farthest-point sampling. A point's gap is its squared distance to the sample so far.

Nothing here fuses a product with a sum, so distances round, and ties break, exactly as in the reference.
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.cpu.runtime import Array, helper, kernel, lengths_of, scratch
from pointweave.ops.cpu.simd import (
    LANES,
    at,
    bits,
    inside,
    lanes,
    largest,
    lowest_bit,
    maximum,
    minimum,
    position,
    splat,
    where,
)
from pointweave.ops.cpu.threads import launch
from pointweave.ops.cpu.tree import CHILD, START, STOP, Tree, build_tree

_WIDEST = 6  # The row of the leaves' table, after their boxes, that holds each one's widest gap.
_CANDIDATE = 2  # The column of the leaves, after their ranges, that holds the point which has it.


@partial(helper, fused=False)
def _narrow_gaps(axes: Array, gap: Array, start: int, stop: int, x: float, y: float, z: float) -> int:
    """Take (x, y, z) into the sample for a range of points. Return the first of them with the widest gap."""
    # Each lane keeps its widest gap and the step that found it. Steps count down, so the earliest is the largest.
    widest, step, steps = splat(-np.inf), splat(0), splat(0)
    for lane in range(start, stop, LANES):
        c = at(lane, stop)
        dx, dy, dz = axes[0, c] - x, axes[1, c] - y, axes[2, c] - z
        gap[c] = gaps = minimum(dx * dx + dy * dy + dz * dz, gap[c])
        gaps = where(inside(c), gaps, -np.inf)
        widest, steps = maximum(gaps, widest), where(gaps > widest, step, steps)
        step -= 1
    steps = where(widest == largest(widest), steps, -np.inf)
    earliest = largest(steps)
    return start - int(earliest) * LANES + lowest_bit(bits(steps == earliest))


@partial(helper, fused=False)
def _outermost(points: Array) -> int:
    x = y = z = 0.0
    for i in range(len(points)):
        x, y, z = x + points[i, 0], y + points[i, 1], z + points[i, 2]
    centroid = np.float32(x / len(points)), np.float32(y / len(points)), np.float32(z / len(points))
    outermost, farthest = 0, np.float32(-1)
    for i in range(len(points)):
        dx, dy, dz = points[i, 0] - centroid[0], points[i, 1] - centroid[1], points[i, 2] - centroid[2]
        if dx * dx + dy * dy + dz * dz > farthest:
            outermost, farthest = i, dx * dx + dy * dy + dz * dz
    return outermost


@partial(helper, fused=False)
def _sample(tree: Tree, first: int, gap: Array, table: Array, leaves: Array, picks: Array) -> None:
    """A new pick can only narrow gaps in the leaves whose box is nearer to it than their widest gap."""
    axes, order, nodes, boxes = tree
    count = len(leaves)
    leaf = chosen = 0
    for node in range(len(nodes)):
        if not nodes[node, CHILD]:
            leaves[leaf, START], leaves[leaf, STOP] = nodes[node, START], nodes[node, STOP]
            table[_WIDEST, leaf] = np.inf
            for side in range(6):
                table[side, leaf] = boxes[node, side]
            leaf += 1
    for i in range(len(order)):
        gap[i] = np.inf
        chosen = i if order[i] == first else chosen
    for pick in range(len(picks)):
        picks[pick] = order[chosen]
        gap[chosen] = -1
        x, y, z = axes[0, chosen], axes[1, chosen], axes[2, chosen]
        widest = splat(-np.inf)
        for c in lanes(count):
            dx = maximum(maximum(table[0, c] - x, x - table[3, c]), 0)
            dy = maximum(maximum(table[1, c] - y, y - table[4, c]), 0)
            dz = maximum(maximum(table[2, c] - z, z - table[5, c]), 0)
            distance = dx * dx + dy * dy + dz * dz
            reached = bits(inside(c) & ((distance < table[_WIDEST, c]) | (distance == 0) | (splat(pick) == 0)))
            while reached:
                leaf = position(c) + lowest_bit(reached)
                reached &= reached - 1
                leaves[leaf, _CANDIDATE] = _narrow_gaps(axes, gap, leaves[leaf, START], leaves[leaf, STOP], x, y, z)
                table[_WIDEST, leaf] = gap[leaves[leaf, _CANDIDATE]]
            widest = maximum(where(inside(c), table[_WIDEST, c], -np.inf), widest)
        top = largest(widest)
        chosen = -1
        for c in lanes(count):
            tied = bits(inside(c) & (table[_WIDEST, c] == top))
            while tied:
                candidate = leaves[position(c) + lowest_bit(tied), _CANDIDATE]
                tied &= tied - 1
                if chosen < 0 or order[candidate] < order[chosen]:
                    chosen = candidate


@partial(kernel, fused=False)
def _sample_clouds(start: int, stop: int, points: Array, lengths: Array, leaf_size: int, picks: Array) -> None:
    for cloud in range(start, stop):
        own = points[cloud][: lengths[cloud]]
        if not len(own):
            continue
        tree = build_tree(own, leaf_size)
        count = (len(tree.nodes) + 1) // 2
        gap = scratch(1, len(own))[0]
        table = scratch(7, count)
        leaves = np.empty((count, 3), np.intp)
        _sample(tree, _outermost(own), gap, table, leaves, picks[cloud][: len(own)])


def farthest_point_sample(points: Tensor, count: int, lengths: Tensor | None = None) -> Tensor:
    clouds, size, _ = points.shape
    # A pick costs a look at every leaf and at the points of a few. A tree repays its making only over many picks.
    leaf_size = size if size <= 4096 or count <= 128 else max(4 * math.isqrt(size), size * 16 // count)
    picks = points.new_empty(clouds, count, dtype=torch.long)
    if lengths is not None:
        picks.fill_(-1)
    launch(_sample_clouds, clouds, points, lengths_of(points, lengths), leaf_size, picks)
    return picks
