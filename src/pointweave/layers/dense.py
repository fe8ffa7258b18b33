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
        self.linear = nn.Linear(in_channels, out_channels, bias=False)
        self.norm = Norm(out_channels, slope)

    def forward(self, x: Tensor) -> Tensor:
        if self.norm.training:
            return self.norm(ops.linear(x, self.linear.weight))
        return ops.linear(x, self.linear.weight, self.norm.activation(None))

    def joined(self, x: Tensor, *others: Tensor) -> Tensor:
        """This layer on its arguments side by side. One that is (B, 1, C) is every point's, and is multiplied once."""
        weight, *weights = self.weights(*(part.shape[-1] for part in (x, *others)))
        total = ops.linear(x, weight)
        for part, weight in zip(others, weights, strict=True):
            if weight.shape[1]:
                total += ops.linear(part, weight)
        return self.norm(total)

    def pool(self, x: Tensor) -> Tensor:
        """The maximum (B, out_channels) of this layer over each cloud's points."""
        return self.norm.finish(ops.pool_linear(x, self.linear.weight, self.norm.pooling()))

    def pool_edges(self, edges: ops.Edges, before: ops.Activation, offset: Tensor | None = None) -> Tensor:
        """`max_j self(before(edge))` for each centre. Its row of `offset` is added ahead of the batch norm."""
        return self.norm.finish(ops.pool_edge_layer(edges, before, self.linear.weight, offset, self.norm.pooling()))

    def amplify_offsets(self, first: int) -> None:
        """Enlarge the initial weights of the three inputs from `first` on, which are offsets between neighbours."""
        with torch.no_grad():
            self.linear.weight[:, first : first + 3] *= OFFSET_GAIN

    def weights(self, *widths: int) -> Sequence[Tensor]:
        """The linear map in pieces, one for each part of a concatenated input, so that each part can go on its own."""
        return self.linear.weight.split(list(widths), 1)


def stack(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(Dense(a, b) for a, b in pairwise(widths)))


class Dropout(nn.Module):
    """On a CPU torch's dropout draws a number for each value, on one thread. This draws one for eight."""

    share = 0.5

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return nn.functional.dropout(x, self.share, self.training)
        noise = torch.randint(2**62, ((x.numel() + 7) // 8,), device=x.device).view(torch.uint8)
        dropped = int(64 * self.share)  # Of the 64 values of a byte's low bits, which are all random.
        return x * ((noise[: x.numel()].view(x.shape) & 63) >= dropped) * (64 / (64 - dropped))


class Head(nn.Module):
    """Dense layers of the given widths, each with dropout, then a linear layer to the logits."""

    def __init__(self, widths: Sequence[int], classes: int, *, slope: float = RELU) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(Dense(a, b, slope=slope) for a, b in pairwise(widths))
        self.dropout = Dropout()
        self.logits = nn.Linear(widths[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = self.dropout(layer(x))
        return ops.linear(x, self.logits.weight) + self.logits.bias
