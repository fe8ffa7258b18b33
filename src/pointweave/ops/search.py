"""Sampling and neighbour search: the operators that choose points, and have no gradient.

They are registered on every back end, so that a compiler never unrolls the reference's loop or rounds otherwise.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.ops.backends import backend_for, is_exporting, samples_on_host
from pointweave.ops.checks import check_lengths
from pointweave.ops.library import Operator, register
from pointweave.ops.records import Voxels


def _whole(name: str, fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function as an operator, but let export trace through it."""

    def decorate(forward: Callable[..., Any]) -> Callable[..., Any]:
        registered = register(name, Operator(forward, fake))
        return lambda *inputs: (forward if is_exporting() else registered)(*inputs)

    return decorate


def _fake_indices(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.long)


def _fake_neighbours(query: Tensor, support: Tensor, k: int, *_: Any) -> Tensor:
    return _fake_indices(query, *query.shape[:2], k)


def _fake_voxels(points: Tensor, *_: Any) -> tuple[Tensor, ...]:
    clouds, size = points.shape[:2]
    counts, indices = _fake_indices(points, clouds, size), _fake_indices(points, clouds, size)
    return points.new_empty(points.shape), _fake_indices(points, clouds), counts, indices


@_whole("farthest_point_sample", lambda points, count, _: _fake_indices(points, points.shape[0], count))
def _sample(points: Tensor, count: int, lengths: Tensor | None) -> Tensor:
    if samples_on_host(points):
        return _sample(points.cpu(), count, None if lengths is None else lengths.cpu()).to(points.device)
    check_lengths(lengths, points)
    return backend_for(points).farthest_point_sample(points, count, lengths)


@_whole("knn", _fake_neighbours)
def _nearest(query: Tensor, support: Tensor, k: int, lengths: Tensor | None, query_lengths: Tensor | None) -> Tensor:
    check_lengths(lengths, support)
    check_lengths(query_lengths, query)
    return backend_for(query).knn(query, support, k, lengths, query_lengths).contiguous()


@_whole("ball_query", _fake_neighbours)
def _within(
    query: Tensor, support: Tensor, k: int, radius: float, lengths: Tensor | None, query_lengths: Tensor | None
) -> Tensor:
    check_lengths(lengths, support)
    check_lengths(query_lengths, query)
    return backend_for(query).ball_query(query, support, radius, k, lengths, query_lengths).contiguous()


@_whole("grid_subsample", _fake_voxels)
def _voxelise(points: Tensor, size: float, lengths: Tensor | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    check_lengths(lengths, points)
    means, found, counts, indices = backend_for(points, float64=True).grid_subsample(points, size, lengths)
    return means.contiguous(), found, counts.contiguous(), indices.contiguous()


def _searchable(points: Tensor) -> Tensor:
    """In at least float32: in bf16, almost half of all neighbour sets come out wrong."""
    return points.detach().to(torch.promote_types(points.dtype, torch.float32))


def _lengths_for(points: Tensor, lengths: Tensor | None) -> Tensor | None:
    if lengths is None:
        return None
    lengths = torch.as_tensor(lengths)
    if lengths.shape != points.shape[:1] or lengths.is_floating_point() or lengths.dtype == torch.bool:
        raise ValueError(
            f"need integer lengths shaped ({points.shape[0]},), not {lengths.dtype} {tuple(lengths.shape)}"
        )
    return lengths.to(points.device, torch.long)


def _search_inputs(query: Tensor, support: Tensor, k: int) -> tuple[Tensor, Tensor, int]:
    if query.dim() != 3 or support.dim() != 3 or query.shape[::2] != support.shape[::2] or min(k, support.shape[1]) < 1:
        raise ValueError(f"need (B, M, C), (B, N > 0, C), k > 0, not {tuple(query.shape)}, {tuple(support.shape)}, {k}")
    query = _searchable(query)
    return query, support.detach().to(query.dtype), min(k, support.shape[1])


def farthest_point_sample(points: Tensor, count: int, *, lengths: Tensor | None = None) -> Tensor:
    """Indices (B, count) of well-spread points among `points` (B, N, 3), each the farthest from those before it.

    It begins at the point farthest from the centroid, so the points' order does not matter.
    No index repeats, and the lowest wins a tie. A prefix of the result is the result for a smaller count.
    A cloud whose length is less than `count` gives all its points, then -1.
    """
    if points.dim() != 3 or points.shape[2] != 3 or not 1 <= count <= points.shape[1]:
        raise ValueError(f"cannot sample {count} of points shaped {tuple(points.shape)}: need (B, N >= count, 3)")
    return _sample(_searchable(points), count, _lengths_for(points, lengths))


def knn(
    query: Tensor, support: Tensor, k: int, *, lengths: Tensor | None = None, query_lengths: Tensor | None = None
) -> Tensor:
    """Indices (B, M, k) into `support` (B, N, C) of the neighbours of each `query` (B, M, C), nearest first.

    With N less than k, the last axis is N long. `lengths` are those of `support`.
    """
    inputs = _search_inputs(query, support, k)
    return _nearest(*inputs, _lengths_for(support, lengths), _lengths_for(query, query_lengths))


def ball_query(
    query: Tensor,
    support: Tensor,
    radius: float,
    k: int,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Tensor:
    """Indices (B, M, k) into `support` (B, N, 3) of the points at most `radius` from each `query` (B, M, 3).

    They are the nearest k, nearest first, and -1 fills what is left. `lengths` are those of `support`.
    """
    inputs = _search_inputs(query, support, k)
    if query.shape[2] != 3 or not 0 < radius < 1e19:  # Its square must fit in float32.
        raise ValueError(f"need points (B, M, 3) and 0 < radius < 1e19, not {tuple(query.shape)} and {radius}")
    indices = _within(*inputs, float(radius), _lengths_for(support, lengths), _lengths_for(query, query_lengths))
    missing = k - indices.shape[2]
    # Under export, a test of it would freeze the number of points.
    return F.pad(indices, (0, missing), value=-1) if is_exporting() or missing else indices


def neighbourhoods(query: Tensor, support: Tensor, radius: float, k: int) -> Tensor:
    """As `ball_query`, but a ball with fewer than k points repeats them in turn, and an empty one holds point 0.

    It is for a `support` that has been thinned to a grid: its time goes with the number of points in a ball.
    """
    searched, among, _ = _search_inputs(query, support, k)
    if query.shape[2] != 3 or not 0 < radius < 1e19:
        raise ValueError(f"need points (B, M, 3) and 0 < radius < 1e19, not {tuple(query.shape)} and {radius}")
    return backend_for(searched).neighbourhoods(searched, searched if query is support else among, float(radius), k)


def grid_subsample(points: Tensor, size: float, *, lengths: Tensor | None = None) -> Voxels:
    """Group `points` (B, N, 3) by the voxel `floor(point / size)`, worked out in float64.

    The voxels, their order and their means do not depend on the points' order, to the last bit.
    """
    if points.dim() != 3 or points.shape[2] != 3 or points.numel() == 0 or not 0 < size < torch.inf:
        raise ValueError(f"need points (B > 0, N > 0, 3) and a finite size > 0, not {tuple(points.shape)} and {size}")
    points = _searchable(points) if points.is_floating_point() else points.double()
    means, found, counts, indices = _voxelise(points, float(size), _lengths_for(points, lengths))
    most = int(found.max())
    return Voxels(means[:, :most].clone(), found, counts[:, :most].clone(), indices)  # Views would keep the rest alive.
