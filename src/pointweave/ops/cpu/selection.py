"""The k smallest of a row of distances, in order; the lowest index wins a tie."""

from typing import NamedTuple

import numpy as np

from pointweave.ops.cpu.runtime import Array, allocator, helper, scratch
from pointweave.ops.cpu.simd import (
    LANES,
    at,
    bits,
    count_bits,
    lanes,
    largest,
    lowest_bit,
    maximum,
    minimum,
    splat,
    where,
)


class Workspace(NamedTuple):
    minima: Array  # Of each strided group of distances.
    values: Array  # The distances that pass the bound.
    ranks: Array  # How many of those are smaller than each.
    passed: Array  # Their indices.
    places: Array  # The next free place for each rank.
    nearest: Array  # The indices, sorted.


@allocator
def make_workspace(size: int, k: int) -> tuple[int, Workspace]:
    """The length to which rows of `size` distances must be padded with infinity, and memory for `select`."""
    groups = LANES
    while 2 * groups < 3 * k:
        groups *= 2
    unit = max(groups, 64)
    room = 8 * groups
    padded = -(-size // unit) * unit
    floats = scratch(3, room)
    integers = np.empty((3, max(padded + 4, room)), np.uint32)
    return padded, Workspace(floats[0][:groups], floats[1], floats[2], integers[0], integers[1], integers[2])


@helper
def insert(distance: float, index: int, distances: Array, indices: Array) -> None:
    """Put a neighbour into a sorted list, in place of the last."""
    slot = np.uintp(len(indices) - 1)
    while slot and distance < distances[slot - np.uintp(1)]:
        distances[slot], indices[slot] = distances[slot - np.uintp(1)], indices[slot - np.uintp(1)]
        slot -= np.uintp(1)
    distances[slot], indices[slot] = distance, index


@helper
def select(distances: Array, limit: np.float32, workspace: Workspace, out: Array) -> None:
    """No heap and few branches: the k-th smallest of some strided minima is a bound that few distances pass.

    Distances over `limit` are left out, and -1 takes their places.
    """
    minima, values, ranks, passed, places, nearest = workspace
    size, groups, k = len(distances), len(minima), len(out)
    for group in range(0, groups, LANES):
        least = splat(np.inf)
        for lane in range(group, size, groups):
            least = minimum(distances[at(lane, lane + LANES)], least)
        minima[at(group, group + LANES)] = least
    bounds = splat(-np.inf)
    for c in lanes(groups):
        own, smaller = minima[c], splat(0)
        for group in range(np.uintp(groups)):
            smaller = where(minima[group] < own, smaller + 1, smaller)
        bounds = maximum(where(smaller < k, own, -np.inf), bounds)
    bound = min(largest(bounds), limit)
    count = np.uintp(0)

    for first in range(0, size, 64):
        word = 0
        for lane in range(0, 64, LANES):
            word |= bits(distances[at(first + lane, first + lane + LANES)] <= bound) << lane
        slot, count = count, count + np.uintp(count_bits(word))
        while True:  # Four at a time, wanted or not, so that the branch is predictable.
            for _ in range(4):
                passed[slot] = first + lowest_bit(word)
                word &= word - 1
                slot += np.uintp(1)
            if not word:
                break

    if not bound < np.inf or count > len(values):  # Values that are not numbers, or a crowd of ties.
        for j in range(k):
            values[j], out[j] = np.inf, j
        for i in range(count):
            if distances[passed[i]] < values[k - 1]:
                insert(distances[passed[i]], passed[i], values, out)
        return
    for i in range(count):
        values[i], places[i] = distances[passed[i]], i
    for c in lanes(count):
        own, smaller = values[c], splat(0)
        for i in range(count):
            smaller = where(values[i] < own, smaller + 1, smaller)
        ranks[c] = smaller
    for i in range(count):  # Equal values have one rank, and take its place and the following ones in turn.
        rank = np.uint32(ranks[i])
        nearest[places[rank]] = passed[i]
        places[rank] += 1
    for j in range(k):
        out[j] = np.intp(nearest[j]) if j < np.intp(count) else -1
