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


def _squared_distances(axes: Tensor, other: Tensor) -> Tensor:
    """(B, 3, N) and (B, 3, 1) give (B, 1, N)."""
    offsets = axes - other
    x, y, z = (offsets * offsets).split(1, 1)
    return x + y + z  # Spelled out, so that every back end rounds alike and so breaks ties alike.


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """A point's gap is its squared distance to the sample. Once picked, it holds its turn instead: -count up to -1."""
    axes = points.mT.contiguous()
    centroid = axes.to(points.dtype if points.is_mps else torch.float64).mean(2, keepdim=True)
    first = _squared_distances(axes, centroid.to(points.dtype)).argmax(2, keepdim=True)

    def step(turn: Tensor, pick: Tensor, gap: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gap = gap.minimum(_squared_distances(axes, axes.gather(2, torch.cat([pick] * 3, 1)))).scatter(2, pick, turn)
        return turn + 1, gap.argmax(2, keepdim=True), gap

    state = points.new_full(first.shape, -count), first, torch.full_like(axes[:, :1], torch.inf)
    if torch.compiler.is_exporting():
        state = torch.while_loop(lambda turn, *_: turn.max() < 0, step, state)
    else:
        for _ in range(count):
            state = step(*state)
    return state[2][:, 0].topk(count, largest=False).indices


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
    bias = None
    if activation is not None:
        weight, bias = weight * activation.scale[:, None], activation.shift - activation.mean * activation.scale
    if x.shape[-1] < NARROW:
        with torch.autocast(x.device.type, enabled=False):
            y = F.linear(x.to(weight.dtype), weight, bias)
    else:
        y = F.linear(x, weight, bias)
    return y if activation is None else _rectify(y, activation.slope)


def join(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1)


def moments(x: Tensor) -> Moments:
    rows = x.flatten(0, -2).to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(rows, 0, correction=0)
    return Moments(mean, variance, rows.shape[0])


def _normalise(x: Tensor, activation: Activation) -> Tensor:
    return (x - activation.mean) * activation.scale + activation.shift


def _rectify(x: Tensor, slope: float) -> Tensor:
    return x if slope == 1 else F.leaky_relu(x, slope)


def activate(x: Tensor, activation: Activation) -> Tensor:
    return _rectify(_normalise(x, activation), activation.slope)


def global_pool(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.max(1).values, x.mean(1)


def _expand(edges: Edges) -> Tensor:
    return take(edges.neighbour, edges.indices) + edges.centre[:, :, None]


def _expand_activated(edges: Edges, activation: Activation) -> Tensor:
    """Here and below, what can be done to the points or the weights is not done to the many edges."""
    scaled = Edges(edges.neighbour * activation.scale, _normalise(edges.centre, activation), edges.indices)
    return _rectify(_expand(scaled), activation.slope)


def _pool(signed: Tensor, offset: Tensor | None, pooling: Pooling) -> Pooled:
    """Of `signed * pooling.sign + offset`, where the offset is the same all along the pooled axis."""
    pooled = signed.max(-2).values * pooling.sign
    if offset is None:
        return pooled, moments(signed * pooling.sign) if pooling.measure else None
    return pooled + offset, moments(signed * pooling.sign + offset[:, :, None]) if pooling.measure else None


def pool_linear(x: Tensor, weight: Tensor, pooling: Pooling) -> Pooled:
    return _pool(linear(x, weight * pooling.sign[:, None]), None, pooling)


def pool_edges(edges: Edges, pooling: Pooling) -> Pooled:
    return _pool(take(edges.neighbour * pooling.sign, edges.indices), edges.centre, pooling)


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    return _pool(linear(_expand_activated(edges, activation), weight * pooling.sign[:, None]), offset, pooling)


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
    key = _expand_activated(edges, activation)
    value = (linear(key, value_weight) + value_bias).unflatten(-1, (6, -1))
    # The softmax is spelled out, because ONNX Runtime's is slow over any axis but the last.
    peak = torch.maximum(query.amax(-1, keepdim=True) * key, query.amin(-1, keepdim=True) * key).detach()
    shares = (query[..., None] * key[..., None, :] - peak[..., None, :]).exp()
    responses = (shares * value).sum(-2) if summed else (shares * value).max(-2).values
    return pool_linear(responses / shares.sum(-2), weight, pooling)


def attend_edges(edges: Edges, activation: Activation, values: Tensor) -> Tensor:
    return (_expand_activated(edges, activation).softmax(2) * take(values, edges.indices)).sum(2)


def mix_edges(edges: Edges, values: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):  # The values may be coordinates.
        return (_expand(edges).softmax(3).to(values.dtype).mT @ take(values, edges.indices)).flatten(2)


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    return (key @ query.mT).log_softmax(2).mT.softmax(2) @ value - x
