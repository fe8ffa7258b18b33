"""Numbering the distinct cells of a list, with a hash table."""

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.cpu.runtime import Array, lean_kernel
from pointweave.ops.cpu.threads import launch


@lean_kernel
def _number(start: int, stop: int, cells: Array, table: Array, groups: Array) -> int:
    """`table` holds the first row of each group."""
    mask = np.uint64(len(table) - 1)
    count = 0
    for row in range(len(cells)):
        x, y, z = cells[row, 0], cells[row, 1], cells[row, 2]
        mixed = np.uint64(x) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(y) * np.uint64(0xC2B2AE3D27D4EB4F)
        slot = ((mixed + np.uint64(z)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)) & mask
        while True:
            first = table[slot]
            if first < 0:
                table[slot], groups[row] = row, count
                count += 1
                break
            if cells[first, 0] == x and cells[first, 1] == y and cells[first, 2] == z:
                groups[row] = groups[first]
                break
            slot = (slot + np.uint64(1)) & mask
    return count


def group_cells(cells: Tensor) -> Tensor:
    table, groups = np.full(1 << (2 * len(cells)).bit_length(), -1, np.int32), np.empty(len(cells), np.int64)
    launch(_number, 1, cells.contiguous().numpy(), table, groups)
    return torch.from_numpy(groups)
