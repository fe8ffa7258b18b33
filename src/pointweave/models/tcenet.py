"""The channel-encoder paper's networks: two encoder layers, then graph convolutions."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import ChannelEncoder, Dense, EdgeConv, Head, sample_first
from pointweave.layers.norm import LEAKY
from pointweave.models import dgcnn
from pointweave.models.network import CategoryEmbedding, Heads, Network, restore_order

_WIDTHS, _STRIDES = (64, 128, 256, 512), (4, 16, 32)


class Classifier(dgcnn.Classifier):
    first_layer = ChannelEncoder


class Segmenter(Network):
    def __init__(
        self, num_classes: int, in_channels: int = 3, num_categories: int = 0, *, neighbours: int = 20
    ) -> None:
        super().__init__()
        self.neighbours, self.category = neighbours, CategoryEmbedding(num_categories)
        first = ChannelEncoder(in_channels, 64, neighbours, spatial=True)
        self.encoders = nn.ModuleList([first, ChannelEncoder(64, 64, neighbours)])
        self.convs = nn.ModuleList(EdgeConv(a, b, neighbours) for a, b in pairwise(_WIDTHS))
        self.embed = Dense(_WIDTHS[-1], 1024, slope=LEAKY)
        self.fuse = Dense(64 + sum(_WIDTHS) + 1024 + self.category.width, 512, slope=LEAKY)
        self.head = Head([512, 256], num_classes, slope=LEAKY)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        kind = self.category(cloud, category)
        counts = [(cloud.shape[1] + stride - 1) // stride for stride in _STRIDES]
        order = sample_first(cloud[..., :3], counts[0])
        levels = [ops.take(cloud, order)]
        points = levels[0][..., :3]
        for encoder in self.encoders:
            levels.append(encoder(points, levels[-1]))
        for conv, count in zip(self.convs, counts, strict=True):
            levels.append(conv(self._pool(points, levels[-1], count)))
        shape = torch.cat([ops.global_pool(self.embed(levels[-1]))[0][:, None], kind], -1)
        return Heads([restore_order(self.head(self._fuse(points, ops.join(*levels[1:3]), levels[3:], shape)), order)])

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
            total += ops.interpolate(x, points[:, : x.shape[1]], points)
        return self.fuse.norm(total)
