"""What the kernels on edges share. A program takes a block of centres and channels through all neighbours.

Checking indices would mean waiting for the GPU. One that is out of range touches no memory, and gives NaN.
"""

import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops.cuda.runtime import Value

_ROWS, _CHANNELS = tl.constexpr(16), tl.constexpr(64)
kernel = triton.jit(do_not_specialize=["total", "centres", "size", "k"])


@triton.jit
def block(total: Value, width: Value) -> Value:
    """This program's rows, counted over all clouds, its channels, and which of their pairs exist."""
    rows = tl.program_id(0).to(tl.int64) * _ROWS + tl.arange(0, _ROWS)[:, None]
    channels = tl.program_id(1) * _CHANNELS + tl.arange(0, _CHANNELS)[None, :]
    return rows, channels, (rows < total) & (channels < width)


@triton.jit
def gather(neighbour: Value, indices: Value, j: Value, sizes: Value) -> Value:
    """The features of each centre's j-th neighbour, their places, and which of those exist.

    With no indices, each edge has a row of its own.
    """
    total, centres, size, k, width = sizes
    rows, channels, valid = block(total, width)
    if indices is None:
        places = (rows * k + j) * width + channels
    else:
        index = tl.load(indices + rows * k + j, rows < total, 0)
        places = (rows // centres * size + index) * width + channels
        valid = valid & (index >= 0) & (index < size)
    return tl.load(neighbour + places, valid, float("nan")).to(tl.float32), places, valid


def grid_of(rows: int, width: int) -> tuple[int, int]:
    return triton.cdiv(rows, _ROWS.value), triton.cdiv(width, _CHANNELS.value)


def layout(neighbour: Tensor, indices: Tensor | None) -> tuple[tuple[int, int], tuple[int, ...]]:
    """The grid, and the sizes that `gather` takes. With no indices, `neighbour` is (B, M, k, C)."""
    clouds, centres, k = (neighbour if indices is None else indices).shape[:3]
    width = neighbour.shape[-1]
    return grid_of(clouds * centres, width), (clouds * centres, centres, neighbour.shape[1], k, width)
