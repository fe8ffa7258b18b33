"""k nearest neighbours, a tile of distances at a time.

Distances are sums of squared differences in float32, so neither tf32 nor a far origin can spoil them. Each is packed
above its index in one integer key: keys are then distinct, and order as the neighbours do.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.cuda.runtime import Value, launch

_QUERIES, _TILE = 4, 256  # For one warp, so that taking a minimum needs no barrier.
_MOST_NEIGHBOURS = 128  # The time grows with k, and the nearest so far must fit in registers.
_NO_KEY = tl.constexpr(2**63 - 1)


@triton.jit
def _next_key(keys: Value, last: Value) -> Value:
    return tl.min(tl.where(keys > last[:, None], keys, _NO_KEY), 1)


@triton.jit(do_not_specialize=["queries", "width", "k"])
def _search(
    query: Value,
    channels: Value,
    out: Value,
    queries: Value,
    size: Value,
    width: Value,
    k: Value,
    QUERIES: tl.constexpr,
    TILE: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """`channels` is the support, transposed to (B, C, N)."""
    blocks = tl.cdiv(queries, QUERIES)
    slots = tl.arange(0, SLOTS)[None, :]
    cloud = (tl.program_id(0) // blocks).to(tl.int64)
    rows = tl.program_id(0) % blocks * QUERIES + tl.arange(0, QUERIES)
    real = (rows < queries)[:, None]
    places = (cloud * queries + rows)[:, None]
    nearest = tl.full((QUERIES, SLOTS), _NO_KEY, tl.int64)
    for first in range(0, size, TILE):
        columns = first + tl.arange(0, TILE)[None, :]
        distances = tl.zeros((QUERIES, TILE), tl.float32)
        for c in range(width):
            theirs = tl.load(channels + (cloud * width + c) * size + columns, columns < size, 0.0)
            difference = tl.load(query + places * width + c, real, 0.0) - theirs
            distances += difference * difference
        bits = distances.to(tl.int32, bitcast=True) & 0x7FFFFFFF  # With no sign, a NaN is the farthest.
        keys = tl.where(columns < size, (bits.to(tl.int64) << 32) | columns.to(tl.int64), _NO_KEY)
        before = nearest
        last = tl.full((QUERIES,), -1, tl.int64)
        for slot in range(k):
            last = tl.minimum(_next_key(keys, last), _next_key(before, last))
            nearest = tl.where(slots == slot, last[:, None], nearest)
    tl.store(out + places * k + slots, nearest & 0x7FFFFFFF, real & (slots < k))


def knn(
    query: Tensor, support: Tensor, k: int, lengths: Tensor | None = None, query_lengths: Tensor | None = None
) -> Tensor:
    if k > _MOST_NEIGHBOURS or lengths is not None or query_lengths is not None:
        return reference.knn(query, support, k, lengths, query_lengths)
    clouds, queries, width = query.shape
    out = query.new_empty(clouds, queries, k, dtype=torch.long)
    grid = (clouds * triton.cdiv(queries, _QUERIES),)
    constants = {"QUERIES": _QUERIES, "TILE": _TILE, "SLOTS": max(triton.next_power_of_2(k), 32), "num_warps": 1}
    launch(_search, grid, query, support.mT, out, queries, support.shape[1], width, k, **constants)
    return out
