"""Layers that treat each point alone."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.norm import RELU, Norm

# Offsets between neighbours are about a tenth the size of other inputs. Local shape is learnt far sooner if they
# count alike, so their weights start this much larger.
OFFSET_GAIN = 8


class Dense(nn.Module):
    """Linear, batch norm, leaky ReLU: (..., in_channels) to (..., out_channels)."""

    def __init__(self, in_channels: int, out_channels: int, *, slope: float = RELU) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(in_channels, out_channels, bias=False), Norm(out_channels, slope)

    def forward(self, x: Tensor) -> Tensor:
        if self.norm.training:
            return self.norm(ops.linear(x, self.linear.weight))
        return ops.linear(x, self.linear.weight, self.norm.activation(None))

    def pool_after(self, first: "Dense", edges: ops.Edges) -> Tensor:
        """`max_j self(first(x_j))`, where `edges` hold `first`'s linear map of each x_j."""
        activation, weight = first.norm.over_edges(edges), self.linear.weight
        no_offset = edges.centre.new_zeros(*edges.centre.shape[:2], len(weight))
        return self.norm.finish(ops.pool_edge_layer(edges, activation, weight, no_offset, self.norm.pooling()))

    def amplify_offsets(self, first: int) -> None:
        """Enlarge the initial weights of the three inputs from `first` on, which are offsets between neighbours."""
        with torch.no_grad():
            self.linear.weight[:, first : first + 3] *= OFFSET_GAIN

    def weights(self, *widths: int) -> Sequence[Tensor]:
        """The linear map in pieces, one for each part of a concatenated input, so that each part can go on its own."""
        return self.linear.weight.split(list(widths), 1)


class Dropout(nn.Module):
    """Dropout of one half. Torch's draws a number for each value, on one thread; this draws one for eight."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        noise = torch.randint(2**62, ((x.numel() + 7) // 8,), device=x.device).view(torch.uint8)
        return x * (noise[: x.numel()].view(x.shape) & 2)


class Head(nn.Module):
    """Dense layers of the given widths, each with dropout, then a linear layer to the logits."""

    def __init__(self, widths: Sequence[int], classes: int, *, slope: float = RELU) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(Dense(a, b, slope=slope) for a, b in pairwise(widths))
        self.dropout, self.logits = Dropout(), nn.Linear(widths[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = self.dropout(layer(x))
        return ops.linear(x, self.logits.weight) + self.logits.bias
