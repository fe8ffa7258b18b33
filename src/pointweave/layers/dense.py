"""Layers that treat each point alone."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.norm import RELU, Norm


class Dense(nn.Module):
    """Linear, batch norm, leaky ReLU: (..., in_channels) to (..., out_channels)."""

    def __init__(self, in_channels: int, out_channels: int, *, slope: float = RELU) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(in_channels, out_channels, bias=False), Norm(out_channels, slope)

    def forward(self, x: Tensor) -> Tensor:
        if self.norm.training:
            return self.norm(ops.linear(x, self.linear.weight))
        return ops.linear(x, self.linear.weight, self.norm.activation(None))

    def amplify_offsets(self, first: int) -> None:
        """Enlarge the initial weights of the three inputs from `first` on, which are offsets between neighbours.

        These are about a tenth the size of the other inputs, and local shape is learnt far sooner if they count alike.
        """
        with torch.no_grad():
            self.linear.weight[:, first : first + 3] *= 8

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
