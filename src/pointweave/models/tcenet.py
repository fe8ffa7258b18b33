"""The channel-encoder paper's networks: two encoder layers, then graph convolutions."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import (
    ChannelEncoder,
    ChannelwiseAttention,
    Dense,
    GraphConv,
    Head,
    PointwiseAttention,
    sample_first,
)
from pointweave.layers.channel_encoder import ChannelPooling
from pointweave.layers.norm import LEAKY
from pointweave.models.dgcnn import GraphClassifier, graph_layers
from pointweave.models.network import CategoryEmbedding, Embedding, Heads, Network, restore_order, upsample

Encoder = Literal["channel", "graph", "pointwise", "channelwise"]  # Table 4.

_STRIDES = 4, 16, 32  # Of the segmenter's last three layers.


def _layers(in_channels: int, encoder: Encoder, pooling: ChannelPooling, neighbours: int) -> nn.ModuleList:
    kinds: dict[Encoder, Callable[..., nn.Module]] = {
        "channel": partial(ChannelEncoder, pooling=pooling),
        "graph": GraphConv,
        "pointwise": PointwiseAttention,
        "channelwise": ChannelwiseAttention,
    }
    return graph_layers(kinds[encoder], in_channels, neighbours)


class Classifier(GraphClassifier):
    def __init__(
        self,
        num_classes: int,
        in_channels: int = 3,
        *,
        encoder: Encoder = "channel",
        pooling: ChannelPooling = "max",
        neighbours: int = 20,
    ) -> None:
        super().__init__(num_classes, _layers(in_channels, encoder, pooling, neighbours))


class Segmenter(Network):
    def __init__(
        self,
        num_classes: int,
        in_channels: int = 3,
        num_categories: int = 0,
        *,
        encoder: Encoder = "channel",
        pooling: ChannelPooling = "max",
        neighbours: int = 20,
    ) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.category = CategoryEmbedding(num_categories)
        self.layers = _layers(in_channels, encoder, pooling, neighbours).append(GraphConv(256, 512, neighbours))
        self.summary = Dense(512, 1024, slope=LEAKY)
        self.fuse = Dense(64 + 64 + 128 + 256 + 512 + 1024 + self.category.width, 512, slope=LEAKY)
        self.head = Head([512, 256], num_classes, slope=LEAKY)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        order, _, fused = self._encode(cloud, category)
        return Heads([restore_order(self.head(fused), order)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        order, shape, fused = self._encode(cloud, category)
        return Embedding(shape, restore_order(fused, order))

    def _encode(self, cloud: Tensor, category: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """An order of the points, the whole cloud's features, and each point's in that order."""
        kind = self.category(cloud, category)
        counts = [(cloud.shape[1] + stride - 1) // stride for stride in _STRIDES]
        order = sample_first(cloud[..., :3], counts[0])
        levels = [ops.take(cloud, order)]
        points, (first, second, *convs) = levels[0][..., :3], self.layers
        for encoder in first, second:
            levels.append(encoder(points, levels[-1]))
        for conv, count in zip(convs, counts, strict=True):
            levels.append(conv(points[:, :count], self._pool(points, levels[-1], count)))
        shape = ops.global_pool(self.summary(levels[-1]))[0]
        return (
            order,
            shape,
            self._fuse(points, ops.join(*levels[1:3]), levels[3:], torch.cat([shape[:, None], kind], -1)),
        )

    def _pool(self, points: Tensor, x: Tensor, count: int) -> Tensor:
        """The maximum over the neighbours of the first `count` points."""
        neighbours = ops.knn(points[:, :count], points[:, : x.shape[1]], self.neighbours)
        edges = ops.Edges(x, torch.zeros_like(x[:, :count]), neighbours)
        return ops.pool_edges(edges, ops.Pooling(x.new_ones(x.shape[-1]), measure=False))[0]

    def _fuse(self, points: Tensor, fine: Tensor, coarse: list[Tensor], shape: Tensor) -> Tensor:
        """One dense layer on all levels side by side, with each level's product taken while its points are few."""
        of_fine, *of_coarse, of_shape = self.fuse.weights(*(x.shape[-1] for x in (fine, *coarse, shape)))
        mapped = [ops.linear(x, weight) for x, weight in zip(coarse, of_coarse, strict=True)]
        mapped[-1] = mapped[-1] + ops.linear(shape, of_shape)
        total = ops.linear(fine, of_fine)
        for x in mapped:
            total += upsample(x, points)
        return self.fuse.norm(total)
