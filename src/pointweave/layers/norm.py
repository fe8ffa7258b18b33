"""Batch normalisation that can take its statistics from an operator, over values that never exist as a tensor."""

import torch
from torch import Tensor, nn

from pointweave import ops

RELU, LEAKY, NO_ACTIVATION = 0.0, 0.2, 1.0  # Slopes below zero.


class Norm(nn.Module):
    """`nn.BatchNorm1d` over the last axis, then a leaky ReLU of the given slope."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float | Tensor

    def __init__(self, channels: int, slope: float, *, momentum: float = 0.1, eps: float = 1e-5) -> None:
        super().__init__()
        self.slope, self.momentum, self.eps = slope, momentum, eps
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        return ops.activate(x, self.activation(ops.moments(x) if self.training else None))

    def activation(self, batch: ops.Moments | None) -> ops.Activation:
        """The function that this layer applies: from a batch's moments, which it learns, or else from those learnt."""
        if batch is None:
            mean, variance = self.running_mean, self.running_var
        else:
            mean, variance, samples = batch
            with torch.no_grad():
                self.running_mean.lerp_(mean.to(self.running_mean), self.momentum)
                self.running_var.lerp_(variance.to(self.running_var) * (samples / max(samples - 1, 1)), self.momentum)
        return ops.Activation(mean, self.weight * (variance + self.eps).rsqrt(), self.bias, self.slope)

    def pooling(self) -> ops.Pooling:
        """What to ask of an aggregation so that `finish` gives the maximum over edges of this layer's output."""
        return ops.Pooling(torch.ones_like(self.weight).copysign(self.weight.detach()), self.training)

    def finish(self, pooled: ops.Pooled) -> Tensor:
        return ops.activate(pooled[0], self.activation(pooled[1]))

    def over_edges(self, edges: ops.Edges) -> ops.Activation:
        """The function that this layer applies to each of these edges."""
        return self.activation(ops.pool_edges(edges, self.pooling())[1] if self.training else None)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, slope={self.slope}"
