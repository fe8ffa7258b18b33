"""DGCNN (Wang et al. 2019). Its classifier is also the frame of the channel-encoder classifier."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import Dense, DoubleEdgeConv, EdgeConv, GraphConv, Head, Transform
from pointweave.layers.norm import LEAKY
from pointweave.models.network import CategoryEmbedding, Embedding, Heads, Network


def graph_layers(first: Callable[..., nn.Module], in_channels: int, k: int) -> nn.ModuleList:
    """Two layers of the given kind, then two graph convolutions."""
    layers = first(in_channels, 64, k, spatial=True), first(64, 64, k), GraphConv(64, 128, k), GraphConv(128, 256, k)
    return nn.ModuleList(layers)


class GraphClassifier(Network):
    def __init__(self, num_classes: int, layers: nn.ModuleList) -> None:
        super().__init__()
        self.layers = layers
        self.embed = Dense(512, 1024, slope=LEAKY)
        self.head = Head([2048, 512, 256], num_classes, slope=LEAKY)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        return Heads([self.head(self.features(cloud).shape)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        levels = [cloud]
        for layer in self.layers:
            levels.append(layer(cloud[..., :3], levels[-1]))
        joined = ops.join(*levels[1:])
        return Embedding(torch.cat(ops.global_pool(self.embed(joined)), -1), joined)


class Classifier(GraphClassifier):
    def __init__(self, num_classes: int, in_channels: int = 3, *, neighbours: int = 20) -> None:
        super().__init__(num_classes, graph_layers(GraphConv, in_channels, neighbours))


class Segmenter(Network):
    def __init__(
        self, num_classes: int, in_channels: int = 3, num_categories: int = 0, *, neighbours: int = 20
    ) -> None:
        super().__init__()
        self.align = Transform(3, DoubleEdgeConv(3, (64, 128), neighbours, spatial=True), slope=LEAKY)
        first = DoubleEdgeConv(in_channels, (64, 64), neighbours, spatial=True)
        self.layers = nn.ModuleList([first, DoubleEdgeConv(64, (64, 64), neighbours), EdgeConv(64, 64, neighbours)])
        self.summary = Dense(192, 1024, slope=LEAKY)
        self.category = CategoryEmbedding(num_categories)
        self.fuse = Dense(192 + 1024 + self.category.width, 256, slope=LEAKY)
        self.head = Head([256, 256, 128], num_classes, slope=LEAKY)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        return Heads([self.head(self.features(cloud, category).points)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        kind = self.category(cloud, category)
        x = self.align.turn(cloud)
        joined = ops.join(*[x := layer(x) for layer in self.layers])
        shape = self.summary.pool(joined)
        return Embedding(shape, self.fuse.joined(joined, shape[:, None], kind))
