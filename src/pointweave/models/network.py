"""What all networks have in common."""

import functools
import operator
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Heads(NamedTuple):
    logits: list[Tensor]  # Training gives each its own loss, and prediction adds them up.
    penalty: Tensor | float = 0.0  # What the network adds to the loss.


class Embedding(NamedTuple):
    shape: Tensor  # (B, D)
    points: Tensor  # (B, N, D'), in the input's order


class Network(nn.Module):
    """Clouds (B, N, 3 + extra channels) to logits: (B, classes), or (B, N, classes) from a segmenter."""

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        raise NotImplementedError

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        """The features that the heads are given, of the whole cloud and of each point."""
        raise NotImplementedError

    def forward(self, cloud: Tensor, category: Tensor | None = None) -> Tensor:
        return functools.reduce(operator.add, self.heads(cloud, category).logits)


class CategoryEmbedding(nn.Module):
    """A vector (B, 1, width) for each cloud's object category (B,). With no categories, its width is 0."""

    def __init__(self, num_categories: int) -> None:
        super().__init__()
        self.width = 64 if num_categories else 0
        self.table = nn.Embedding(num_categories, self.width) if num_categories else None

    def forward(self, cloud: Tensor, category: Tensor | None) -> Tensor:
        if self.table is None:
            if category is not None:
                raise ValueError("this segmenter takes no category: it was made without num_categories")
            return cloud[:, :1, :0]
        if category is None:
            raise ValueError("this segmenter needs each cloud's category: call it as net(points, category)")
        return self.table(category)[:, None]


def restore_order(values: Tensor, order: Tensor) -> Tensor:
    """Undo `ops.take(x, order)` on values that belong to its points."""
    return torch.empty_like(values).scatter(1, order[..., None].expand_as(values), values)
