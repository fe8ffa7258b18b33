"""Every operator in plain PyTorch, for any device and dtype. `pointweave.ops` documents them."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.ops.records import NARROW, Activation, Edges, Moments, Placed, Pooled, Pooling, Voxels
from pointweave.tracing import is_portable

NEAREST = 1e-8  # The floor under a squared distance, before it is inverted.
VOXEL_STEPS = 2.0**32  # A place in a voxel is a whole number of these steps, so that sums are exact in any order.


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Rows of each cloud: (B, N, C) and (B, ...) give (B, ..., C)."""
    clouds = torch.arange(values.shape[0], device=values.device).view(-1, *[1] * (indices.dim() - 1))
    return values[clouds, indices]


def _real(rows: Tensor, lengths: Tensor) -> Tensor:
    """(B, N, 1): which of `rows` (B, N, ...) are not padding."""
    return (torch.arange(rows.shape[1], device=rows.device) < lengths[:, None])[..., None]


def _widened(x: Tensor) -> Tensor:
    return x if x.is_mps or is_portable() else x.double()


def _mean(points: Tensor, lengths: Tensor) -> Tensor:
    return points.where(_real(points, lengths), 0).sum(1, keepdim=True) / lengths.clamp_min(1)[:, None, None]


def _squared_distances(axes: Tensor, other: Tensor) -> Tensor:
    """(B, 3, N) and (B, 3, 1) give (B, 1, N)."""
    offsets = axes - other
    x, y, z = (offsets * offsets).split(1, 1)
    return x + y + z  # Spelled out, so that every back end rounds alike and so breaks ties alike.


def farthest_point_sample(points: Tensor, count: int, lengths: Tensor | None = None) -> Tensor:
    """A point's gap is its squared distance to the sample. Once picked, it holds its turn instead: -count up to -1."""
    if lengths is not None:  # Copies of the first point lose every tie, so they are picked last.
        points = points.where(_real(points, lengths), points[:, :1])
    axes = points.mT.contiguous()
    centroid = _widened(axes).mean(2, keepdim=True) if lengths is None else _mean(_widened(points), lengths).mT
    first = _squared_distances(axes, centroid.to(points.dtype)).argmax(2, keepdim=True)

    def step(turn: Tensor, pick: Tensor, gap: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gap = gap.minimum(_squared_distances(axes, axes.gather(2, torch.cat([pick] * 3, 1)))).scatter(2, pick, turn)
        return turn + 1, gap.argmax(2, keepdim=True), gap

    state = points.new_full(first.shape, -count), first, torch.full_like(axes[:, :1], torch.inf)
    if torch.compiler.is_exporting() and not is_portable():
        state = torch.while_loop(lambda turn, *_: turn.max() < 0, step, state)
    else:
        for _ in range(count):
            state = step(*state)
    *_, turns = state
    picks = turns[:, 0].topk(count, largest=False).indices
    return picks if lengths is None else picks.where(picks < lengths[:, None], -1)


def knn(
    query: Tensor, support: Tensor, k: int, lengths: Tensor | None = None, query_lengths: Tensor | None = None
) -> Tensor:
    # The expanded square loses its digits far from the origin.
    middle = support.mean(1, keepdim=True) if lengths is None else _mean(support, lengths)
    query, support = query - middle, support - middle
    with torch.autocast(query.device.type, enabled=False):
        distances = support.square().sum(-1)[:, None] - 2 * query @ support.mT
    if lengths is not None:
        distances = distances.where(_real(support, lengths).mT, torch.inf)
    indices = distances.topk(k, largest=False).indices
    if lengths is not None:
        indices = indices.where(indices < lengths[:, None, None], -1)
    return indices if query_lengths is None else indices.where(_real(query, query_lengths), -1)


def ball_query(
    query: Tensor,
    support: Tensor,
    radius: float,
    k: int,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Tensor:
    """From differences: the expanded square is too coarse for a small ball in a large cloud."""
    x, y, z = (query[:, :, None, axis] - support[:, None, :, axis] for axis in range(3))
    distances = x * x + y * y + z * z
    if lengths is not None:
        distances = distances.where(_real(support, lengths).mT, torch.inf)
    if query_lengths is not None:
        distances = distances.where(_real(query, query_lengths), torch.inf)
    nearest, indices = distances.topk(k, largest=False)
    return indices.where(nearest <= radius * radius, -1)


def neighbourhoods(query: Tensor, support: Tensor, radius: float, k: int) -> Tensor:
    strips = query.split(max(2**24 // support.shape[1], 1), 1)
    found = torch.cat([ball_query(strip, support, radius, min(k, support.shape[1])) for strip in strips], 1)
    counts = (found >= 0).sum(2, keepdim=True).clamp_min(1)
    return found.gather(2, torch.arange(k, device=found.device) % counts).clamp_min(0)


def spread(points: Tensor, indices: Tensor) -> Tensor:
    offsets = take(points, indices) - points[:, :, None]
    mean = offsets.mean(2, keepdim=True)
    centred = offsets - mean
    covariance = (centred[..., [0, 1, 2, 0, 0, 1]] * centred[..., [0, 1, 2, 1, 2, 2]]).mean(2)
    return torch.cat([mean[:, :, 0], covariance], 2).mT


def intrusion(query: Tensor, support: Tensor, indices: Tensor, directions: Tensor, radius: float) -> Tensor:
    offsets = (take(support, indices) - query[:, :, None]).where(indices[..., None] >= 0, 0)
    reach = offsets @ directions.T - offsets.square().sum(-1, keepdim=True) / (2 * radius)
    return reach.amax(2).amin(2).clamp_min(0)


def grid_subsample(points: Tensor, size: float, lengths: Tensor | None = None) -> Voxels:
    """With room for a voxel a point, so that no shape depends on the values."""
    real = points.isfinite().all(2, keepdim=True)
    if lengths is not None:
        real = real & _real(points, lengths)
    wide = _widened(points).where(real, 0)
    scaled = wide / wide.new_full((), size)  # Given a plain number, CUDA would multiply by its inverse.
    cells = scaled.floor()
    indices = _rank_rows(cells.where(real, torch.inf)).where(real[..., 0], -1)
    counts = _reduce_rows(torch.ones_like(indices)[..., None], indices, points.shape[1], "sum")
    steps = _reduce_rows(((scaled - cells) * VOXEL_STEPS).long(), indices, points.shape[1], "sum")
    corners = _reduce_rows(cells, indices, points.shape[1], "amax")
    means = (corners + steps.to(wide.dtype) / (counts.clamp_min(1).to(wide.dtype) * VOXEL_STEPS)) * size
    return Voxels(means.to(points.dtype), indices.amax(1) + 1, counts[..., 0], indices)


def group_cells(cells: Tensor) -> Tensor:
    ranks = _rank_rows(cells[None])[0]
    rows = torch.arange(len(cells), device=cells.device)
    firsts = rows.scatter_reduce(0, ranks, rows, "amin", include_self=False)[ranks]
    return ((firsts == rows).cumsum(0) - 1)[firsts]


def _rank_rows(rows: Tensor) -> Tensor:
    """(B, N): the place of each of `rows` (B, N, 3) among its cloud's distinct rows, sorted."""
    order = rows[..., 2].argsort(stable=True)
    for axis in 1, 0:
        order = order.gather(1, rows[..., axis].gather(1, order).argsort(stable=True))
    ordered = take(rows, order)
    ranks = F.pad((ordered[:, 1:] != ordered[:, :-1]).any(2).cumsum(1), (1, 0))
    return torch.empty_like(order).scatter(1, order, ranks)


def _reduce_rows(values: Tensor, indices: Tensor, size: int, reduce: str) -> Tensor:
    """(B, size, C): the rows of `values` (B, N, C) that share an index, as one. Those at -1 are left out."""
    out = values.new_zeros(values.shape[0], size + 1, values.shape[2])
    rows = (indices + 1)[..., None].expand_as(values)
    return out.scatter_reduce(1, rows, values, reduce, include_self=False)[:, 1:]


def pool_voxels(features: Tensor, voxels: Voxels, reduce: str) -> Tensor:
    features = features.where(voxels.indices[..., None] >= 0, 0)  # Or NaN in the padding would have a NaN gradient.
    return _reduce_rows(features, voxels.indices, voxels.points.shape[1], reduce)


def interpolate(features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor, padded: bool = False) -> Tensor:
    """With `padded`, indices may be -1."""
    features = features.to(torch.promote_types(features.dtype, fine.dtype))  # Or their gradient would add up in bf16.
    offsets, values = take(coarse, indices) - fine[:, :, None], take(features, indices)
    if padded:  # Padding may hold NaN, which a weight of zero would not remove.
        found = indices[..., None] >= 0
        offsets, values = offsets.where(found, 1), values.where(found, 0)
    weights = 1 / offsets.square().sum(-1, keepdim=True).clamp_min(NEAREST)
    if padded:
        weights = weights.where(found | ~found[:, :, :1], 0)  # With no neighbour at all, the mean is of zeros.
    return (values * (weights / weights.sum(2, keepdim=True))).sum(2)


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
    channels = x.mT.flatten(0, 1)  # ONNX Runtime reduces the rows of a matrix several times as fast.
    return channels.max(1).values.view(-1, x.shape[2]), channels.mean(1).view(-1, x.shape[2])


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


def point_conv(
    source: Placed,
    own: Placed,
    indices: Tensor,
    weight: Tensor,
    activation: Activation | None = None,
    pool: Callable[[Edges, Pooling], Pooled] = pool_edges,
) -> Tensor:
    of_source, of_offset, of_own = weight.split([source.features.shape[2], 3, own.features.shape[2]], 1)
    projected = linear(source.features, of_source) + linear(source.points.detach(), of_offset)
    centres = linear(own.features, of_own) - linear(own.points.detach(), of_offset)
    out, _ = pool(Edges(projected, centres, indices), Pooling(weight.new_ones(len(weight)), measure=False))
    return out if activation is None else activate(out, activation)


def pool_edge_layer(
    edges: Edges, activation: Activation, weight: Tensor, offset: Tensor | None, pooling: Pooling
) -> Pooled:
    return _pool(linear(_expand_activated(edges, activation), weight * pooling.sign[:, None]), offset, pooling)


def queries(points: Tensor, indices: Tensor) -> Tensor:
    """The channel encoder's (x_i, x_j - x_i), for each edge."""
    offsets = take(points, indices) - points[:, :, None]
    return torch.cat([points[:, :, None].expand_as(offsets), offsets], -1)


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
    query = queries(points, edges.indices)
    key = _expand_activated(edges, activation)
    # One query at a time, as ONNX Runtime is slow on a tensor of all six, and on a softmax over any axis but the last.
    peak = torch.maximum(query.amax(-1, keepdim=True) * key, query.amin(-1, keepdim=True) * key).detach()
    shares = [(own * key - peak).exp() for own in query.split(1, -1)]
    rows = zip(shares, value_weight.chunk(6), value_bias.chunk(6), strict=True)
    responses = [share * (linear(key, own) + bias) for share, own, bias in rows]
    kept = functools.reduce(torch.add if summed else torch.maximum, responses)
    return pool_linear(kept / functools.reduce(torch.add, shares), weight, pooling)


def attend_edges(edges: Edges, activation: Activation, values: Tensor) -> Tensor:
    return (_expand_activated(edges, activation).softmax(2) * take(values, edges.indices)).sum(2)


def mix_edges(edges: Edges, values: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):  # The values may be coordinates.
        return (_expand(edges).softmax(3).to(values.dtype).mT @ take(values, edges.indices)).flatten(2)


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    return (key @ query.mT).log_softmax(2).mT.softmax(2) @ value - x
