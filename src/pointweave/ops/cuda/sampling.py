"""Farthest-point sampling: one program a cloud, which stays in registers. A gap is a squared distance to the sample."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.cuda.runtime import Value, launch

_MOST_POINTS = 16_384  # They fill a multiprocessor's registers.


@triton.jit
def _squared_length(x: Value, y: Value, z: Value) -> Value:
    return x * x + y * y + z * z


@triton.jit
def _from_mean(axis: Value, size: Value) -> Value:
    return axis - (tl.sum(axis.to(tl.float64)) / size).to(tl.float32)


@triton.jit(do_not_specialize=["size", "count"])
def _sample(points: Value, picks: Value, size: Value, count: Value, BLOCK: tl.constexpr) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    rows = tl.arange(0, BLOCK)
    points += cloud * size * 3
    real = rows < size
    x = tl.load(points + rows * 3, real, 0.0)
    y = tl.load(points + rows * 3 + 1, real, 0.0)
    z = tl.load(points + rows * 3 + 2, real, 0.0)
    reach = _squared_length(_from_mean(x, size), _from_mean(y, size), _from_mean(z, size))
    pick = tl.argmax(tl.where(real & (reach >= 0), reach, -1.0), 0)  # Of equal values it takes the first.
    gap = tl.where(real, float("inf"), -1.0)
    for step in range(count):
        tl.store(picks + cloud * count + step, pick.to(tl.int64))
        picked = points + pick * 3
        distance = _squared_length(x - tl.load(picked), y - tl.load(picked + 1), z - tl.load(picked + 2))
        gap = tl.where(rows == pick, -1.0, tl.where(distance < gap, distance, gap))
        pick = tl.argmax(gap, 0)


def farthest_point_sample(points: Tensor, count: int, lengths: Tensor | None = None) -> Tensor:
    clouds, size, _ = points.shape
    if size > _MOST_POINTS or lengths is not None:
        return reference.farthest_point_sample(points, count, lengths)
    picks = points.new_empty(clouds, count, dtype=torch.long)
    block = max(triton.next_power_of_2(size), 256)
    # With no product fused into a sum, distances round, and ties break, exactly as in the reference.
    options = {"num_warps": min(block // 256, 16), "enable_fp_fusion": False}
    launch(_sample, (clouds,), points, picks, size, count, BLOCK=block, **options)
    return picks
