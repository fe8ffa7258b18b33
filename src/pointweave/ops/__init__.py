"""Point-cloud operators. Tensors are channel-last: B clouds of N points with C channels.

Each runs as a Numba kernel, as a Triton kernel, or as its plain PyTorch form in `reference`. `backends` chooses, and
nothing outside this package knows which.

Clouds of unequal size are padded at the end to one N, with any values, and `lengths` (B,) gives their true sizes.
An index is -1 where there is no result.
"""

from typing import Literal

import torch
from torch import Tensor

from pointweave.ops import cpu, fused_attention
from pointweave.ops.backends import backend_for, is_exporting, sparing_compilation
from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.threads import giving_way
from pointweave.ops.records import Activation, Edges, Moments, Placed, Pooled, Pooling, Voxels
from pointweave.ops.reference import take
from pointweave.ops.search import ball_query, farthest_point_sample, grid_subsample, knn, neighbourhoods

__all__ = [
    "Activation",
    "Edges",
    "Moments",
    "Placed",
    "Pooled",
    "Pooling",
    "Voxels",
    "activate",
    "attend_edges",
    "ball_query",
    "farthest_point_sample",
    "giving_way",
    "global_pool",
    "grid_subsample",
    "group_cells",
    "has_native_bf16",
    "interpolate",
    "intrusion",
    "join",
    "knn",
    "linear",
    "mix_edges",
    "moments",
    "neighbourhoods",
    "offset_attention",
    "point_conv",
    "pool_edge_layer",
    "pool_edges",
    "pool_encoded_edges",
    "pool_linear",
    "pool_voxels",
    "sparing_compilation",
    "spread",
    "take",
]


def has_native_bf16(device: torch.device) -> bool:
    """Whether bf16 autocast makes these operators faster on `device`."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu.NATIVE_BF16


def interpolate(
    features: Tensor, coarse: Tensor, fine: Tensor, *, lengths: Tensor | None = None, fine_lengths: Tensor | None = None
) -> Tensor:
    """Carry `features` (B, M, C) from the points `coarse` (B, M, 3) to the points `fine` (B, N, 3).

    Each fine point takes the mean of its three nearest coarse points, weighted by inverse squared distance.
    `lengths` are those of `coarse`. Fine points that are padding, or whose coarse cloud is empty, get zeros.
    """
    indices = knn(fine, coarse, 3, lengths=lengths, query_lengths=fine_lengths)
    padded = lengths is not None or fine_lengths is not None
    return backend_for(features).interpolate(features, indices, coarse, fine, padded)


def pool_voxels(features: Tensor, voxels: Voxels, reduce: Literal["mean", "sum", "max", "min"] = "mean") -> Tensor:
    """Reduce the points' `features` (B, N, C) over each voxel, to (B, V, C). Rows of padding are zero."""
    names = {"mean": "mean", "sum": "sum", "max": "amax", "min": "amin"}
    if reduce not in names:
        raise ValueError(f"cannot reduce by {reduce!r}: choose mean, sum, max or min")
    check_shapes((features, (*voxels.indices.shape, features.shape[-1])))
    return backend_for(features).pool_voxels(features, voxels, names[reduce])


def group_cells(cells: Tensor) -> Tensor:
    """(N,): for whole numbers `cells` (N, 3), a number that equal rows share, counted from 0 as they first appear."""
    check_shapes((cells, (len(cells), 3)))
    return backend_for(cells.new_empty(min(len(cells), 1), dtype=torch.float32)).group_cells(cells)


def spread(points: Tensor, indices: Tensor) -> Tensor:
    """How the neighbours `indices` (B, N, k) lie about each of `points` (B, N, 3), with no gradient.

    (B, 9, N): their mean offset in x, y and z, then their covariance as xx, yy, zz, xy, xz and yz.
    """
    check_shapes((points, (*indices.shape[:2], 3)))
    return backend_for(points).spread(points.detach(), indices)


def intrusion(query: Tensor, support: Tensor, indices: Tensor, directions: Tensor, radius: float) -> Tensor:
    """(B, M): how far its neighbours reach into the freest ball that touches each `query` (B, M, 3), with no gradient.

    The balls lie in the unit `directions` (D, 3) from it, and its neighbours at `indices` (B, M, k) of `support`.
    A point at distance d from a ball's centre reaches `(radius^2 - d^2) / (2 radius)` into it, or 0 if it is outside.
    """
    clouds, size = indices.shape[:2]
    check_shapes((query, (clouds, size, 3)), (support, (clouds, support.shape[1], 3)))
    check_shapes((directions, (len(directions), 3)))
    return backend_for(query).intrusion(query.detach(), support.detach(), indices, directions.detach(), radius)


def linear(x: Tensor, weight: Tensor, activation: Activation | None = None) -> Tensor:
    """`x @ weight.T` over the last axis, then the activation if there is one."""
    return backend_for(x).linear(x, weight, activation)


def join(*parts: Tensor) -> Tensor:
    """Concatenate channels."""
    return backend_for(parts[0]).join(*parts)


def moments(x: Tensor) -> Moments:
    """The mean and variance of each channel, over all other axes."""
    return backend_for(x).moments(x)


def activate(x: Tensor, activation: Activation) -> Tensor:
    """Apply `activation` to each channel."""
    return backend_for(x).activate(x, activation)


def global_pool(x: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum and the mean (B, C) over the points of `x` (B, N, C)."""
    return backend_for(x).global_pool(x)


def pool_linear(x: Tensor, weight: Tensor, pooling: Pooling) -> Pooled:
    """Aggregate `x @ weight.T` over the points of `x` (B, N, C), to (B, C'). It pays where C' is larger than C."""
    return backend_for(x).pool_linear(x, weight, pooling)


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    """Aggregate each centre's edges to (B, M, C). In a kernel no tensor of edges exists, here or in the next two."""
    return backend_for(edges.neighbour).pool_edges(edges, pooling)


def point_conv(
    source: Placed, own: Placed, indices: Tensor, weight: Tensor, activation: Activation | None = None
) -> Tensor:
    """`max_j (f_j, p_j - p_i, f_i) @ weight.T` over the source's points `indices` (B, M, k), then the activation.

    The points get no gradient.
    """
    return backend_for(source.features).point_conv(source, own, indices, weight, activation)


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    """Aggregate `activation(edge) @ weight.T + offset` over each centre's edges; `offset` is (B, M, C') or None."""
    return backend_for(edges.neighbour).pool_edge_layer(edges, activation, weight, offset, pooling)


def pool_encoded_edges(
    edges: Edges,
    activation: Activation,
    points: Tensor,
    value_weight: Tensor,
    value_bias: Tensor,
    weight: Tensor,
    pooling: Pooling,
    summed: bool = False,
) -> Pooled:
    """The channel encoder (see `layers.ChannelEncoder`) with keys `activation(edge)`, up to its last batch norm.

    It keeps the largest of the six responses, or with `summed` their sum.
    """
    return backend_for(edges.neighbour).pool_encoded_edges(
        edges, activation, points, value_weight, value_bias, weight, pooling, summed
    )


def attend_edges(edges: Edges, activation: Activation, values: Tensor) -> Tensor:
    """`sum_j softmax_j(activation(edge)) * values[j]` for each centre and channel: `values` (B, N, C) to (B, M, C)."""
    return backend_for(edges.neighbour).attend_edges(edges, activation, values)


def mix_edges(edges: Edges, values: Tensor) -> Tensor:
    """`sum_j outer(softmax(edge), values[j])`, flat: edges of H channels and `values` (B, N, C) give (B, M, H * C)."""
    return backend_for(edges.neighbour).mix_edges(edges, values)


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    """`A @ value - x`, where A is a softmax of the scores over the queries, then scaled to sum to 1 over the keys."""
    backend = backend_for(query) if query.is_cpu or is_exporting() else fused_attention
    return backend.offset_attention(query, key, value, x)
