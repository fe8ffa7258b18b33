"""Every operator in plain PyTorch, for any device and dtype. `pointweave.ops` documents them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.ops.records import NARROW, Activation, Edges, Moments, Pooled, Pooling

NEAREST = 1e-8  # The floor under a squared distance, before it is inverted.


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Rows of each cloud: (B, N, C) and (B, ...) give (B, ..., C)."""
    clouds = torch.arange(values.shape[0], device=values.device).view(-1, *[1] * (indices.dim() - 1))
    return values[clouds, indices]


def _squared_distances(points: Tensor, other: Tensor) -> Tensor:
    x, y, z = (points - other).square().unbind(-1)
    return x + y + z  # Spelled out, so that every back end rounds alike and so breaks ties alike.


def farthest_point_sample(points: Tensor, count: int, start: Tensor | None = None) -> Tensor:
    if start is None:
        exact = points.dtype if points.is_mps else torch.float64
        start = _squared_distances(points, points.mean(1, keepdim=True, dtype=exact).to(points.dtype)).argmax(1)
    gap = torch.full_like(points[..., 0], torch.inf)
    picks = [start[:, None]]
    for _ in range(count - 1):
        gap = gap.minimum(_squared_distances(points, take(points, picks[-1]))).scatter(1, picks[-1], -1)
        picks.append(gap.argmax(1, keepdim=True))
    return torch.cat(picks, 1)


def knn(query: Tensor, support: Tensor, k: int) -> Tensor:
    middle = support.mean(1, keepdim=True)  # The expanded square loses its digits far from the origin.
    query, support = query - middle, support - middle
    with torch.autocast(query.device.type, enabled=False):
        distances = support.square().sum(-1)[:, None] - 2 * query @ support.mT
    return distances.topk(k, largest=False).indices


def interpolate(features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    weights = 1 / (take(coarse, indices) - fine[:, :, None]).square().sum(-1, keepdim=True).clamp_min(NEAREST)
    return (take(features, indices) * (weights / weights.sum(2, keepdim=True))).sum(2)


def linear(x: Tensor, weight: Tensor, activation: Activation | None = None) -> Tensor:
    if x.shape[-1] < NARROW:
        with torch.autocast(x.device.type, enabled=False):
            y = F.linear(x.to(weight.dtype), weight)
    else:
        y = F.linear(x, weight)
    return y if activation is None else activate(y, activation)


def join(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1)


def moments(x: Tensor) -> Moments:
    rows = x.flatten(0, -2).to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(rows, 0, correction=0)
    return Moments(mean, variance, rows.shape[0])


def activate(x: Tensor, activation: Activation) -> Tensor:
    mean, scale, shift, slope = activation
    return F.leaky_relu((x - mean) * scale + shift, slope)


def global_pool(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.max(1).values, x.mean(1)


def _expand(edges: Edges) -> Tensor:
    return take(edges.neighbour, edges.indices) + edges.centre[:, :, None]


def _pool(values: Tensor, pooling: Pooling) -> Pooled:
    return (values * pooling.sign).max(-2).values * pooling.sign, moments(values) if pooling.measure else None


def pool_linear(x: Tensor, weight: Tensor, pooling: Pooling) -> Pooled:
    return _pool(linear(x, weight), pooling)


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    return _pool(_expand(edges), pooling)


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    mapped = linear(activate(_expand(edges), activation), weight)
    return _pool(mapped if offset is None else mapped + offset[:, :, None], pooling)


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
    offsets = take(points, edges.indices) - points[:, :, None]
    query = torch.cat([points[:, :, None].expand_as(offsets), offsets], -1)
    key = activate(_expand(edges), activation)
    value = (linear(key, value_weight) + value_bias).unflatten(-1, (6, -1))
    responses = (query[..., None] * key[..., None, :]).softmax(-2) * value
    return _pool(linear(responses.sum(-2) if summed else responses.max(-2).values, weight), pooling)


def attend_edges(edges: Edges, activation: Activation, values: Tensor) -> Tensor:
    return (activate(_expand(edges), activation).softmax(2) * take(values, edges.indices)).sum(2)


def mix_edges(edges: Edges, values: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):  # The values may be coordinates.
        return (_expand(edges).softmax(3).to(values.dtype).mT @ take(values, edges.indices)).flatten(2)


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    return (query @ key.mT).log_softmax(1).softmax(2) @ value - x
