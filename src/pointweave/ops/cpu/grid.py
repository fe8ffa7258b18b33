"""Grid subsampling: each point's voxel is packed into one integer key, and a radix sort brings equal keys together."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.checks import check_indices
from pointweave.ops.cpu.runtime import Array, allocator, helper, kernel, lean_kernel, lengths_of
from pointweave.ops.cpu.threads import launch
from pointweave.ops.records import Voxels
from pointweave.ops.reference import VOXEL_STEPS

MOST_KEYS = 2.0**53  # Keys are worked out in float64.
_DIGIT_BITS = 11  # The sort writes to a place for each digit at once, and those must stay in cache.


class Keyed(NamedTuple):
    keys: Array
    rows: Array  # The point that has each key.


class _Filled(NamedTuple):
    """`Voxels`, as arrays."""

    points: Array
    lengths: Array
    counts: Array
    indices: Array


@helper
def _is_finite(points: Array, row: int) -> bool:
    return math.isfinite(points[row, 0]) and math.isfinite(points[row, 1]) and math.isfinite(points[row, 2])


@helper
def bound(points: Array, size: float, corner: Array, extent: Array) -> None:
    """Fill in the box of the occupied voxels: its lowest corner, and its voxels along each axis."""
    for axis in range(3):
        low, high = np.inf, -np.inf
        for row in range(len(points)):
            if math.isfinite(points[row, axis]):
                low, high = min(low, points[row, axis]), max(high, points[row, axis])
        corner[axis] = np.floor(low / size)
        extent[axis] = max(np.floor(high / size) - corner[axis], 0) + 1


@helper
def pack_keys(points: Array, size: float, corner: Array, extent: Array, out: Keyed) -> int:
    """Give each finite point a key, and count those."""
    count = 0
    for row in range(len(points)):
        if _is_finite(points, row):
            key = 0.0
            for axis in range(3):
                key = key * extent[axis] + (np.floor(points[row, axis] / size) - corner[axis])
            out.keys[count], out.rows[count] = key, row
            count += 1
    return count


@helper
def _sort_by_digit(source: Keyed, shift: int, places: Array, target: Keyed) -> None:
    mask = len(places) - 1
    for digit in range(len(places)):
        places[digit] = 0
    for key in source.keys:
        places[np.uintp(key >> shift & mask)] += 1
    before = 0
    for digit in range(len(places)):
        places[digit], before = before, before + places[digit]
    for i in range(len(source.keys)):
        slot = np.uintp(source.keys[i] >> shift & mask)
        place = np.uintp(places[slot])
        target.keys[place], target.rows[place] = source.keys[i], source.rows[i]
        places[slot] += 1


@allocator
def make_keyed(count: int) -> Keyed:
    return Keyed(np.empty(count, np.int64), np.empty(count, np.int32))


@allocator
def sort_keys(keyed: Keyed, bits: int) -> Keyed:
    passes = -(-bits // _DIGIT_BITS)
    width = -(-bits // passes)
    spare = make_keyed(len(keyed.keys))
    places = np.empty(1 << width, np.int32)
    for shift in range(0, bits, width):
        _sort_by_digit(keyed, shift, places, spare)
        keyed, spare = spare, keyed
    return keyed


@helper
def _steps_in_voxel(coordinate: float, size: float) -> int:
    scaled = coordinate / size
    return int((scaled - np.floor(scaled)) * VOXEL_STEPS)


@helper
def _average(points: Array, size: float, keyed: Keyed, means: Array, counts: Array, indices: Array) -> int:
    """Make a voxel of each run of equal keys, and count the voxels."""
    keys, rows = keyed
    voxel = count = x = y = z = 0
    for i in range(len(keys)):
        row = np.uintp(rows[i])
        indices[row] = voxel
        x += _steps_in_voxel(points[row, 0], size)
        y += _steps_in_voxel(points[row, 1], size)
        z += _steps_in_voxel(points[row, 2], size)
        count += 1
        if i + 1 == len(keys) or keys[i + 1] != keys[i]:
            for axis, steps in enumerate((x, y, z)):
                means[voxel, axis] = (np.floor(points[row, axis] / size) + steps / (count * VOXEL_STEPS)) * size
            counts[voxel] = count
            voxel += 1
            count = x = y = z = 0
    return voxel


@kernel
def _subsample(start: int, stop: int, points: Array, lengths: Array, size: float, out: _Filled) -> bool:
    """False if a cloud's box has more voxels than there are keys."""
    corner, extent = np.empty(3), np.empty(3)
    for cloud in range(start, stop):
        own = points[cloud][: lengths[cloud]]
        bound(own, size, corner, extent)
        keys = extent[0] * extent[1] * extent[2]
        if not keys < MOST_KEYS:
            return False
        keyed = make_keyed(len(own))
        count = pack_keys(own, size, corner, extent, keyed)
        keyed = sort_keys(Keyed(keyed.keys[:count], keyed.rows[:count]), int(math.log2(keys)) + 1)
        out.lengths[cloud] = _average(own, size, keyed, out.points[cloud], out.counts[cloud], out.indices[cloud])
    return True


def grid_subsample(points: Tensor, size: float, lengths: Tensor | None = None) -> Voxels:
    array = points.contiguous().numpy()  # As a tensor, `launch` would round it to float32.
    # NumPy's zeros cost nothing until they are touched, and most of these never are.
    out = _Filled(
        points=np.zeros(array.shape, array.dtype),
        lengths=np.empty(len(array), np.int64),
        counts=np.zeros(array.shape[:2], np.int64),
        indices=np.full(array.shape[:2], -1, np.int64),
    )
    if all(launch(_subsample, len(array), array, lengths_of(points, lengths), size, out)):
        return Voxels(*map(torch.from_numpy, out))
    return reference.grid_subsample(points, size, lengths)


@lean_kernel
def _add_to_voxels(start: int, stop: int, features: Array, indices: Array, sums: Array) -> None:
    for cloud in range(start, stop):
        for row in range(features.shape[1]):
            voxel = indices[cloud, row]
            if voxel >= 0:
                for channel in range(features.shape[2]):
                    sums[cloud, voxel, channel] += np.float64(features[cloud, row, channel])


def pool_voxels(features: Tensor, voxels: Voxels, reduce: str) -> Tensor:
    """Only the mean of what needs no gradient has a kernel. It adds in float64, so that order leaves no trace."""
    if reduce != "mean" or features.requires_grad or torch.compiler.is_compiling():
        return reference.pool_voxels(features, voxels, reduce)
    check_indices(voxels.indices + 1, voxels.counts.shape[1] + 1)
    sums = np.zeros((*voxels.counts.shape, features.shape[2]))
    launch(_add_to_voxels, len(sums), features, voxels.indices, sums)
    return torch.from_numpy(sums).div_(voxels.counts.clamp_min(1)[..., None]).to(features.dtype)
