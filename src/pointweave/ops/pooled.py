"""What the kernels that pool and measure have in common, on a CPU and on CUDA."""

import torch
from torch import Tensor

from pointweave.ops.library import unfilled
from pointweave.ops.records import Edges, Moments, Pooled, Pooling


def with_moments(edges: Edges, pooling: Pooling, pooled: Tensor, mean: Tensor, variance: Tensor) -> Pooled:
    return pooled, Moments(mean, variance, edges.indices.numel()) if pooling.measure else None


def moments_gradient(mean: Tensor, grad_mean: Tensor, grad_variance: Tensor, samples: int) -> Tensor:
    """The gradient that reaches each sample through its moments is linear in it: an activation table of slope 1."""
    return torch.stack([mean, grad_variance * (2 / samples), grad_mean / samples])


def unfilled_pooling(sign: Tensor, *rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Pooled rows, then the mean and the variance."""
    return unfilled(sign, *rows, *sign.shape), unfilled(sign, *sign.shape), unfilled(sign, *sign.shape)


def fake_pool_edges(
    neighbour: Tensor, centre: Tensor, indices: Tensor, sign: Tensor, measure: bool
) -> tuple[Tensor, ...]:
    return unfilled_pooling(sign, *centre.shape[:2])
