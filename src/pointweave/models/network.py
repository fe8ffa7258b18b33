"""What all networks have in common."""

import functools
import operator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from pointweave import ops


class Blueprint(NamedTuple):
    """What `create_model` made a network from."""

    name: str
    task: str
    in_channels: int
    num_categories: int
    options: dict[str, Any]  # Defaults included.


class Heads(NamedTuple):
    logits: list[Tensor]  # Training gives each its own loss, and prediction adds them up.
    penalty: Tensor | float = 0.0  # What the network adds to the loss.


class Embedding(NamedTuple):
    shape: Tensor  # (B, D)
    points: Tensor  # (B, N, D'), in the input's order


class Network(nn.Module):
    """Clouds (B, N, 3 + extra channels) to logits: (B, classes), or (B, N, classes) from a segmenter."""

    blueprint: Blueprint

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        raise NotImplementedError

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        """The features of the whole cloud and of each point, from before the heads."""
        raise NotImplementedError

    def forward(self, cloud: Tensor, category: Tensor | None = None) -> Tensor:
        with ops.giving_way():
            return functools.reduce(operator.add, self.heads(cloud, category).logits)


def logits_of(network: nn.Module, clouds: Tensor, categories: Tensor | None) -> Tensor:
    """Of any registered network. A user's own is told the categories only if it asked for their number."""
    return network(clouds, categories) if blueprint_of(network).num_categories else network(clouds)


def heads_of(network: nn.Module, clouds: Tensor, categories: Tensor | None) -> Heads:
    if isinstance(network, Network):
        return network.heads(clouds, categories)
    return Heads([logits_of(network, clouds, categories)])


def blueprint_of(network: nn.Module) -> Blueprint:
    return cast(Blueprint, network.blueprint)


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


def level_size(cloud: Tensor, published: int) -> int:
    """The centres of a level that has `published` of them at 1,024 points. A smaller cloud has fewer in proportion."""
    return min(published, (cloud.shape[1] * published + 1023) // 1024)


def upsample(level: Tensor, cloud: Tensor) -> Tensor:
    """Interpolate the features of a cloud's first points to all of them."""
    return ops.interpolate(level, cloud[:, : level.shape[1], :3], cloud[..., :3])


def restore_order(values: Tensor, order: Tensor) -> Tensor:
    """Undo `ops.take(x, order)` on values that belong to its points."""
    return torch.empty_like(values).scatter(1, order[..., None].expand_as(values), values)
