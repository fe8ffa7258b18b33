"""Point-cloud operators. Tensors are channel-last: B clouds of N points with C channels.

Each runs as a Numba kernel on float32 CPU tensors, and otherwise as its plain PyTorch form in `reference`.
Nothing outside this package knows which.
"""

from types import ModuleType

import torch
from torch import Tensor

from pointweave.ops import cpu, reference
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


def _backend(x: Tensor) -> ModuleType:
    if not x.is_cpu or torch.compiler.is_compiling() or torch.jit.is_tracing() or x.numel() == 0:
        return reference
    autocast = x.dtype == torch.bfloat16 and torch.is_autocast_enabled("cpu")
    return cpu if x.dtype == torch.float32 or autocast else reference


def _searchable(points: Tensor) -> Tensor:
    """In at least float32: in bf16, almost half of all neighbour sets come out wrong."""
    return points.detach().to(torch.promote_types(points.dtype, torch.float32))


def has_native_bf16(device: torch.device) -> bool:
    """Whether bf16 autocast makes these operators faster on `device`."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu.NATIVE_BF16


def farthest_point_sample(points: Tensor, count: int, start: Tensor | None = None) -> Tensor:
    """Indices (B, count) of well-spread points among `points` (B, N, 3), each the farthest from those before it.

    It begins at `start` (B,), by default the point farthest from the centroid, so the points' order does not matter.
    No index repeats, and the lowest wins a tie. A prefix of the result is the result for a smaller count.
    """
    if points.dim() != 3 or points.shape[2] != 3 or not 1 <= count <= points.shape[1]:
        raise ValueError(f"cannot sample {count} of points shaped {tuple(points.shape)}: need (B, N >= count, 3)")
    points = _searchable(points)
    return _backend(points).farthest_point_sample(points, count, start)


def knn(query: Tensor, support: Tensor, k: int) -> Tensor:
    """Indices (B, M, k) into `support` (B, N, C) of the neighbours of each `query` (B, M, C), nearest first.

    With fewer than k support points, all N are returned.
    """
    if query.dim() != 3 or support.dim() != 3 or query.shape[::2] != support.shape[::2] or min(k, support.shape[1]) < 1:
        raise ValueError(f"need (B, M, C), (B, N > 0, C), k > 0, not {tuple(query.shape)}, {tuple(support.shape)}, {k}")
    query = _searchable(query)
    return _backend(query).knn(query, support.detach().to(query.dtype), min(k, support.shape[1]))


def interpolate(features: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    """Carry `features` (B, M, C) from the points `coarse` (B, M, 3) to the points `fine` (B, N, 3).

    Each fine point takes the mean of its three nearest coarse points, weighted by inverse squared distance.
    """
    return _backend(features).interpolate(features, knn(fine, coarse, 3), coarse, fine)


def linear(x: Tensor, weight: Tensor, activation: Activation | None = None) -> Tensor:
    """`x @ weight.T` over the last axis, then the activation if there is one."""
    return _backend(x).linear(x, weight, activation)


def join(*parts: Tensor) -> Tensor:
    """Concatenate channels."""
    return _backend(parts[0]).join(*parts)


def moments(x: Tensor) -> Moments:
    """The mean and variance of each channel, over all other axes."""
    return _backend(x).moments(x)


def activate(x: Tensor, activation: Activation) -> Tensor:
    """Apply `activation` to each channel."""
    return _backend(x).activate(x, activation)


def global_pool(x: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum and the mean (B, C) over the points of `x` (B, N, C)."""
    return _backend(x).global_pool(x)


def pool_linear(x: Tensor, weight: Tensor, pooling: Pooling) -> Pooled:
    """Aggregate `x @ weight.T` over the points of `x` (B, N, C), to (B, C'). It pays where C' is larger than C."""
    return _backend(x).pool_linear(x, weight, pooling)


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    """Aggregate each centre's edges to (B, M, C). On a CPU no tensor of edges exists, here or in the next two."""
    return _backend(edges.neighbour).pool_edges(edges, pooling)


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    """Aggregate `activation(edge) @ weight.T + offset` over each centre's edges; `offset` is (B, M, C') or None."""
    return _backend(edges.neighbour).pool_edge_layer(edges, activation, weight, offset, pooling)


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
    return _backend(edges.neighbour).pool_encoded_edges(
        edges, activation, points, value_weight, value_bias, weight, pooling, summed
    )


def attend_edges(edges: Edges, activation: Activation, values: Tensor) -> Tensor:
    """`sum_j softmax_j(activation(edge)) * values[j]` for each centre and channel: `values` (B, N, C) to (B, M, C)."""
    return _backend(edges.neighbour).attend_edges(edges, activation, values)


def mix_edges(edges: Edges, values: Tensor) -> Tensor:
    """`sum_j outer(softmax(edge), values[j])`, flat: edges of H channels and `values` (B, N, C) give (B, M, H * C)."""
    return _backend(edges.neighbour).mix_edges(edges, values)


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    """`A @ value - x`, where A is a softmax of the scores over the queries, then scaled to sum to 1 over the keys."""
    return _backend(query).offset_attention(query, key, value, x)
