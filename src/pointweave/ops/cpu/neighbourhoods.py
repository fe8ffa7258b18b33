"""Neighbourhoods in a cloud that has been thinned to a grid, where a ball holds few points and no tree is needed.

Both clouds are sorted into buckets as wide as the ball. The queries of a bucket share their candidates, which lie in
nine runs of the sorted support.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.checks import check_indices
from pointweave.ops.cpu.grid import MOST_KEYS, Keyed, bound, make_keyed, pack_keys, sort_keys
from pointweave.ops.cpu.neighbours import squared_distances
from pointweave.ops.cpu.runtime import Array, empty, helper, kernel, lean_kernel, scratch
from pointweave.ops.cpu.selection import Workspace, make_workspace, select
from pointweave.ops.cpu.simd import LANES, at
from pointweave.ops.cpu.threads import launch


class _Buckets(NamedTuple):
    queries: Keyed
    support: Keyed
    axes: Array  # (3, N): the support's coordinates, in the order of its keys
    strides: Array  # (9,): from a bucket's key to those of the buckets around it, at its own height
    fullest: int  # The most points in one bucket.


class _Candidates(NamedTuple):
    axes: Array
    rows: Array
    distances: Array
    firsts: Array  # (9,): where each run began for the last bucket. They only ever move on.


@helper
def _arrange(points: Array, keyed: Keyed, axes: Array) -> int:
    """Copy the points in the order of their keys, and count those of the fullest bucket."""
    fullest = run = 0
    for i in range(len(keyed.keys)):
        run = run + 1 if i and keyed.keys[i] == keyed.keys[i - 1] else 1
        fullest = max(fullest, run)
        for axis in range(3):
            axes[axis, i] = points[keyed.rows[i], axis]
    return fullest


@kernel
def _sort(start: int, stop: int, query: Array, support: Array, radius: float, is_same: bool) -> tuple[_Buckets, bool]:
    """Also whether the box has few enough buckets for a key each."""
    corner, extent, other_corner, other_extent = np.empty((4, 3))
    bound(support, radius, corner, extent)
    bound(query, radius, other_corner, other_extent)
    for axis in range(3):  # With an empty bucket all round, so that no run reaches into the next column.
        low = min(corner[axis], other_corner[axis]) - 1
        extent[axis] = max(corner[axis] + extent[axis], other_corner[axis] + other_extent[axis]) + 1 - low
        corner[axis] = low
    count = extent[0] * extent[1] * extent[2]
    bits = int(math.log2(min(count, MOST_KEYS))) + 1
    keyed = make_keyed(len(support))
    found = pack_keys(support, radius, corner, extent, keyed)
    of_query = of_support = sort_keys(Keyed(keyed.keys[:found], keyed.rows[:found]), bits)
    if not is_same:
        keyed = make_keyed(len(query))
        found = pack_keys(query, radius, corner, extent, keyed)
        of_query = sort_keys(Keyed(keyed.keys[:found], keyed.rows[:found]), bits)
    strides = np.empty(9, np.int64)
    for run in range(9):
        strides[run] = ((run // 3 - 1) * extent[1] + run % 3 - 1) * extent[2]
    axes = scratch(3, len(support))
    return _Buckets(of_query, of_support, axes, strides, _arrange(support, of_support, axes)), count < MOST_KEYS


@helper
def _collect(buckets: _Buckets, key: int, near: _Candidates) -> np.intp:
    keys, rows = buckets.support
    count = np.uintp(0)
    for run in range(9):
        middle = key + buckets.strides[run]
        i = np.uintp(near.firsts[run])
        while i < len(keys) and keys[i] < middle - 1:
            i += np.uintp(1)
        near.firsts[run] = i
        while i < len(keys) and keys[i] <= middle + 1:
            for axis in range(3):
                near.axes[axis, count] = buckets.axes[axis, i]
            near.rows[count] = rows[i]
            i += np.uintp(1)
            count += np.uintp(1)
    return np.intp(count)


@helper
def _search_buckets(
    queries: Keyed, query: Array, buckets: _Buckets, limit: np.float32, near: _Candidates, space: Workspace, out: Array
) -> None:
    unit = max(len(space.minima), 64)
    count = np.intp(0)
    for i in range(len(queries.keys)):
        if not i or queries.keys[i] != queries.keys[i - 1]:
            count = _collect(buckets, queries.keys[i], near)
        row = queries.rows[i]
        x, y, z = query[row, 0], query[row, 1], query[row, 2]
        padded = max(-(-int(count) // unit), 1) * unit
        for lane in range(0, padded, LANES):
            near.distances[at(lane, lane + LANES)] = squared_distances(near.axes, at(lane, count), x, y, z)
        found = out[row]
        select(near.distances[:padded], limit, space, found)
        repeated = 0
        for j in range(len(found)):
            if 0 <= found[j] < count and near.distances[found[j]] <= limit:
                found[j] = near.rows[found[j]]
            else:
                found[j] = found[repeated] if j else 0
                repeated += j > 0


@kernel
def _search(start: int, stop: int, query: Array, buckets: _Buckets, limit: float, out: Array) -> None:
    padded, space = make_workspace(27 * buckets.fullest + 1, out.shape[1])
    near = _Candidates(scratch(3, padded), np.empty(padded, np.int32), scratch(1, padded)[0], np.zeros(9, np.int64))
    queries = Keyed(buckets.queries.keys[start:stop], buckets.queries.rows[start:stop])
    _search_buckets(queries, query, buckets, np.float32(limit), near, space, out)


def neighbourhoods(query: Tensor, support: Tensor, radius: float, k: int) -> Tensor:
    out = torch.from_numpy(np.zeros((*query.shape[:2], k), np.int64))
    for cloud in range(len(query)):
        [(buckets, fits)] = launch(_sort, 1, query[cloud], support[cloud], radius, query is support)
        if not fits:
            return reference.neighbourhoods(query, support, radius, k)
        launch(_search, len(buckets.queries.keys), query[cloud], buckets, radius * radius, out[cloud], grain=512)
    return out


@lean_kernel
def _spread(start: int, stop: int, points: Array, indices: Array, out: Array) -> None:
    share = np.float32(1 / indices.shape[1])
    for row in range(start, stop):
        x = y = z = xx = yy = zz = xy = xz = yz = np.float32(0)
        for j in range(indices.shape[1]):
            other = np.uintp(indices[row, j])
            dx = points[other, 0] - points[row, 0]
            dy = points[other, 1] - points[row, 1]
            dz = points[other, 2] - points[row, 2]
            x, y, z = x + dx, y + dy, z + dz
            xx, yy, zz = xx + dx * dx, yy + dy * dy, zz + dz * dz
            xy, xz, yz = xy + dx * dy, xz + dx * dz, yz + dy * dz
        x, y, z = x * share, y * share, z * share
        out[0, row], out[1, row], out[2, row] = x, y, z
        out[3, row], out[4, row], out[5, row] = xx * share - x * x, yy * share - y * y, zz * share - z * z
        out[6, row], out[7, row], out[8, row] = xy * share - x * y, xz * share - x * z, yz * share - y * z


def spread(points: Tensor, indices: Tensor) -> Tensor:
    check_indices(indices, points.shape[1])
    out = empty(len(points), 9, points.shape[1])
    for cloud in range(len(points)):
        launch(_spread, points.shape[1], points[cloud], indices[cloud], out[cloud], grain=4096)
    return out
