"""PointNet++ with single-scale grouping (Qi et al. 2017), into which the channel encoder can be transplanted."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import ChannelEncoder, Dense, Head, SetAbstraction, sample_first
from pointweave.layers.dense import stack
from pointweave.models.network import CategoryEmbedding, Embedding, Heads, Network, level_size, restore_order, upsample

Encoder = Literal["none", "channel"]


class _Encoded(NamedTuple):
    order: Tensor
    cloud: Tensor  # In that order. A level's points are the first ones.
    fine: Tensor
    coarse: Tensor
    shape: Tensor


class _Encoder(nn.Module):
    def __init__(self, in_channels: int, encoder: Encoder) -> None:
        super().__init__()
        self.front = nn.ModuleList()
        if encoder == "channel":
            self.front.extend([ChannelEncoder(in_channels, 64, spatial=True), ChannelEncoder(64, 64)])
        self.fine = SetAbstraction(64 if self.front else in_channels - 3, (64, 64, 128), radius=0.2, neighbours=32)
        self.coarse = SetAbstraction(128, (128, 128, 256), radius=0.4, neighbours=64)
        self.whole = stack(3 + 256, 256, 512)
        self.embed = Dense(512, 1024)

    def forward(self, cloud: Tensor) -> _Encoded:
        many, few = level_size(cloud, 512), level_size(cloud, 128)
        order = sample_first(cloud[..., :3], many)
        cloud = ops.take(cloud, order)
        points = cloud[..., :3]
        features = cloud if self.front else cloud[..., 3:]
        for layer in self.front:
            features = layer(points, features)
        fine = self.fine(points, features, many)
        coarse = self.coarse(points[:, :many], fine, few)
        shape = self.embed.pool(self.whole(torch.cat([points[:, :few], coarse], -1)))
        return _Encoded(order, cloud, fine, coarse, shape)


class Classifier(Network):
    def __init__(self, num_classes: int, in_channels: int = 3, *, encoder: Encoder = "none") -> None:
        super().__init__()
        self.encoder = _Encoder(in_channels, encoder)
        self.head = Head([1024, 512, 256], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        return Heads([self.head(self.encoder(cloud).shape)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        order, cloud, *levels, shape = self.encoder(cloud)
        return Embedding(shape, restore_order(ops.join(*(upsample(x, cloud) for x in levels)), order))


class Segmenter(Network):
    def __init__(
        self, num_classes: int, in_channels: int = 3, num_categories: int = 0, *, encoder: Encoder = "none"
    ) -> None:
        super().__init__()
        self.encoder = _Encoder(in_channels, encoder)
        self.category = CategoryEmbedding(num_categories)
        self.fuse, self.up_coarse = Dense(256 + 1024, 256), Dense(256, 256)
        self.up_fine, self.up_all = stack(256 + 128, 256, 128), stack(128 + in_channels, 128, 128, 128)
        self.head = Head([128 + self.category.width, 128], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        kind = self.category(cloud, category).expand(-1, cloud.shape[1], -1)
        encoded = self.encoder(cloud)
        return Heads([restore_order(self.head(ops.join(self._decode(encoded), kind)), encoded.order)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        encoded = self.encoder(cloud)
        return Embedding(encoded.shape, restore_order(self._decode(encoded), encoded.order))

    def _decode(self, encoded: _Encoded) -> Tensor:
        _, cloud, fine, coarse, shape = encoded
        x = self.up_coarse(self.fuse.joined(coarse, shape[:, None]))
        x = self.up_fine(ops.join(upsample(x, cloud[:, : fine.shape[1]]), fine))
        return self.up_all(ops.join(upsample(x, cloud), cloud))
