"""k nearest neighbours, a tile of distances at a time.

Distances are sums of squared differences in float32, so neither tf32 nor a far origin can spoil them. They are compared
as integers, which order alike, and of which a warp finds the least in one instruction. The lowest index wins a tie.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.cuda.runtime import Value, launch

_QUERIES, _TILE = 4, 256  # For one warp, so that taking a minimum needs no barrier.
_MOST_NEIGHBOURS = 128  # The time grows with k, and the nearest so far must fit in registers.
_NONE = tl.constexpr(2**31 - 1)  # Farther than any point.


@triton.jit
def _farthest(distances: Value, indices: Value) -> Value:
    distance = tl.max(distances, 1)[:, None]
    return distance, tl.max(tl.where(distances == distance, indices, -_NONE), 1)[:, None]


@triton.jit
def _admit(nearest: Value, indices: Value, tile: Value, columns: Value) -> Value:
    """Each row's farthest neighbour gives way to the tile's nearest point, until none is nearer."""
    best = tl.min(tile, 1)[:, None]
    worst, leaver = _farthest(nearest, indices)
    while tl.max((best < worst).to(tl.int32)) > 0:
        column = tl.min(tl.where(tile == best, columns, _NONE), 1)[:, None]
        leaves = (indices == leaver) & (best < worst)
        nearest, indices = tl.where(leaves, best, nearest), tl.where(leaves, column, indices)
        tile = tl.where(columns == column, _NONE, tile)
        best = tl.min(tile, 1)[:, None]
        worst, leaver = _farthest(nearest, indices)
    return nearest, indices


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
    own = query + (cloud * queries + tl.minimum(rows, queries - 1))[:, None] * width
    # The k slots start farther than any point, and the spare ones nearer, so that they never give way.
    nearest = tl.where(slots < k, tl.full((QUERIES, SLOTS), _NONE, tl.int32), -1)
    indices = tl.full((QUERIES, SLOTS), -1, tl.int32) - slots
    for first in range(0, size, TILE):
        columns = first + tl.arange(0, TILE)[None, :]
        distances = tl.zeros((QUERIES, TILE), tl.float32)
        theirs = channels + cloud * width * size
        for c in tl.range(width, loop_unroll_factor=4):
            difference = tl.load(own + c) - tl.load(theirs + columns, columns < size, 0.0)
            distances += difference * difference
            theirs += size
        bits = tl.minimum(distances.to(tl.int32, bitcast=True) & _NONE, _NONE - 1)  # With no sign, NaN is the farthest.
        nearest, indices = _admit(nearest, indices, tl.where(columns < size, bits, _NONE), columns)
    for slot in range(k):
        index = _farthest(nearest, indices)[1]
        tl.store(out + places * k + (k - 1 - slot), index.to(tl.int64), real)
        nearest = tl.where(indices == index, -1, nearest)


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
