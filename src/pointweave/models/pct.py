"""PCT (Guo et al. 2021, "Point Cloud Transformer"): four offset attentions, whose queries are also their keys."""

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import Dense, Head, OffsetAttention, sample_first
from pointweave.layers.dense import stack
from pointweave.layers.edge_conv import feature_edges
from pointweave.layers.norm import LEAKY
from pointweave.models.network import CategoryEmbedding, Embedding, Heads, Network, level_size, restore_order, upsample


class _Group(nn.Module):
    """`max_j dense(dense(f_i, f_j - f_i))` over the neighbours in space of the first `count` points."""

    def __init__(self, channels: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.conv1, self.conv2 = (Dense(2 * channels, 2 * channels) for _ in range(2))

    def forward(self, points: Tensor, x: Tensor, count: int) -> Tensor:
        edges = feature_edges(self.conv1, x, ops.knn(points[:, :count], points[:, : x.shape[1]], self.neighbours))
        return self.conv2.pool_edges(edges, self.conv1.norm.over_edges(edges))


class _Attentions(nn.Module):
    """Two dense layers, then four attentions, whose outputs it lists."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.entry = stack(in_channels, width, width)
        self.layers = nn.ModuleList(OffsetAttention(width, tied=True) for _ in range(4))

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.entry(x)
        return [x := layer(x) for layer in self.layers]


class Classifier(Network):
    def __init__(self, num_classes: int, in_channels: int = 3, *, neighbours: int = 32) -> None:
        super().__init__()
        self.entry = stack(in_channels, 64, 64)
        self.fine = _Group(64, neighbours)
        self.coarse = _Group(128, neighbours)
        self.attend_centres = _Attentions(256, 256)
        self.embed = Dense(5 * 256, 1024, slope=LEAKY)
        self.head = Head([1024, 512, 256], num_classes, slope=LEAKY)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        return Heads([self.head(self._encode(cloud)[-1])])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        order, *levels, shape = self._encode(cloud)
        cloud = ops.take(cloud, order)
        return Embedding(shape, restore_order(ops.join(*(upsample(x, cloud) for x in levels)), order))

    def _encode(self, cloud: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """An order of the points, the features of two levels in that order, and the whole cloud's."""
        many, few = level_size(cloud, 512), level_size(cloud, 256)
        order = sample_first(cloud[..., :3], many)
        cloud = ops.take(cloud, order)
        fine = self.fine(cloud[..., :3], self.entry(cloud), many)
        coarse = self.coarse(cloud[..., :3], fine, few)
        attended = self.attend_centres(coarse)
        return order, fine, attended[-1], ops.global_pool(self.embed(ops.join(*attended, coarse)))[0]


class Segmenter(Network):
    """It groups no neighbours, and takes that option only so that both tasks have the same ones."""

    def __init__(
        self, num_classes: int, in_channels: int = 3, num_categories: int = 0, *, neighbours: int = 32
    ) -> None:
        super().__init__()
        self.attend_points = _Attentions(in_channels, 128)
        self.summary = Dense(4 * 128, 1024, slope=LEAKY)
        self.category = CategoryEmbedding(num_categories)
        self.fuse = Dense(3 * 1024 + self.category.width, 512)
        self.head = Head([512, 256], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        return Heads([self.head(self.features(cloud, category).points)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        kind = self.category(cloud, category)
        x = self.summary(ops.join(*self.attend_points(cloud)))
        shape = torch.cat(ops.global_pool(x), -1)
        return Embedding(shape, self.fuse.joined(x, shape[:, None], kind))
