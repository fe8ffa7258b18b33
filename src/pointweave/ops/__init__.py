"""Point-cloud operators. Tensors are channel-last: B clouds of N points with C channels.

Each runs as a Numba kernel, as a Triton kernel, or as its plain PyTorch form in `reference`. `backends` chooses, and
nothing outside this package knows which.
"""

import torch
from torch import Tensor

from pointweave.ops import cpu, fused_attention
from pointweave.ops.backends import backend_for, is_exporting
from pointweave.ops.library import Operator, register
from pointweave.ops.records import Activation, Edges, Moments, Pooled, Pooling
from pointweave.ops.reference import take

__all__ = [
    "Activation",
    "Edges",
    "Moments",
    "Pooled",
    "Pooling",
    "activate",
    "attend_edges",
    "farthest_point_sample",
    "global_pool",
    "has_native_bf16",
    "interpolate",
    "join",
    "knn",
    "linear",
    "mix_edges",
    "moments",
    "offset_attention",
    "pool_edge_layer",
    "pool_edges",
    "pool_encoded_edges",
    "pool_linear",
    "take",
]


def _sample(points: Tensor, count: int) -> Tensor:
    return backend_for(points).farthest_point_sample(points, count)


def _search(query: Tensor, support: Tensor, k: int) -> Tensor:
    return backend_for(query).knn(query, support, k).contiguous()


# These two are operators on every back end, so that a compiler never unrolls the reference's loop or rounds otherwise.
_whole_sample = register(
    "farthest_point_sample", Operator(_sample, lambda x, count: x.new_empty(x.shape[0], count, dtype=torch.long))
)
_whole_search = register("knn", Operator(_search, lambda x, _, k: x.new_empty(*x.shape[:2], k, dtype=torch.long)))


def _searchable(points: Tensor) -> Tensor:
    """In at least float32: in bf16, almost half of all neighbour sets come out wrong."""
    return points.detach().to(torch.promote_types(points.dtype, torch.float32))


def has_native_bf16(device: torch.device) -> bool:
    """Whether bf16 autocast makes these operators faster on `device`."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu.NATIVE_BF16


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Indices (B, count) of well-spread points among `points` (B, N, 3), each the farthest from those before it.

    It begins at the point farthest from the centroid, so the points' order does not matter.
    No index repeats, and the lowest wins a tie. A prefix of the result is the result for a smaller count.
    """
    if points.dim() != 3 or points.shape[2] != 3 or not 1 <= count <= points.shape[1]:
        raise ValueError(f"cannot sample {count} of points shaped {tuple(points.shape)}: need (B, N >= count, 3)")
    return (_sample if is_exporting() else _whole_sample)(_searchable(points), count)


def knn(query: Tensor, support: Tensor, k: int) -> Tensor:
    """Indices (B, M, k) into `support` (B, N, C) of the neighbours of each `query` (B, M, C), nearest first.

    With fewer than k support points, all N are returned.
    """
    if query.dim() != 3 or support.dim() != 3 or query.shape[::2] != support.shape[::2] or min(k, support.shape[1]) < 1:
        raise ValueError(f"need (B, M, C), (B, N > 0, C), k > 0, not {tuple(query.shape)}, {tuple(support.shape)}, {k}")
    query = _searchable(query)
    search = _search if is_exporting() else _whole_search
    return search(query, support.detach().to(query.dtype), min(k, support.shape[1]))


def interpolate(features: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    """Carry `features` (B, M, C) from the points `coarse` (B, M, 3) to the points `fine` (B, N, 3).

    Each fine point takes the mean of its three nearest coarse points, weighted by inverse squared distance.
    """
    return backend_for(features).interpolate(features, knn(fine, coarse, 3), coarse, fine)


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
