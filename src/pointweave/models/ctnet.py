"""The CT-block paper's networks: three blocks, and one head on each branch."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import CTBlock, Dense, Head, LocalEmbedding, sample_first
from pointweave.models.network import CategoryEmbedding, Heads, Network, restore_order

_CHANNELS = (64, 128, 256, 512)  # Of the local branch, after the embedding and after each block.


class _Encoded(NamedTuple):
    order: Tensor
    locals_: list[Tensor]  # The cloud in that order, then each level's features; a level's points are the first ones.
    globals_: list[Tensor]


class _Encoder(nn.Module):
    def __init__(self, in_channels: int, width: int, neighbours: int) -> None:
        super().__init__()
        self.local = LocalEmbedding(in_channels, _CHANNELS[0], neighbours)
        self.global_ = nn.Sequential(Dense(in_channels, width), Dense(width, width))
        self.blocks = nn.ModuleList(CTBlock(channels, width, neighbours) for channels in _CHANNELS[:-1])

    def forward(self, cloud: Tensor) -> _Encoded:
        order = sample_first(cloud[..., :3])
        cloud = ops.take(cloud, order)
        points, local, global_ = cloud[..., :3], self.local(cloud), self.global_(cloud)
        encoded = _Encoded(order, [cloud, local], [])
        for block in self.blocks:
            local, global_ = block(points, local, global_)
            encoded.locals_.append(local)
            encoded.globals_.append(global_)
        return encoded


class Classifier(Network):
    def __init__(self, num_classes: int, in_channels: int = 3, *, width: int = 256, neighbours: int = 32) -> None:
        super().__init__()
        self.encoder = _Encoder(in_channels, width, neighbours)
        self.local_head = Head([_CHANNELS[-1], 1024, 512, 512], num_classes)
        self.global_head = Head([3 * width, 3 * width, width], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        _, locals_, globals_ = self.encoder(cloud)
        local, *globals_ = (ops.global_pool(x)[0] for x in (locals_[-1], *globals_))
        return Heads([self.local_head(local), self.global_head(torch.cat(globals_, -1))])


class Segmenter(Network):
    def __init__(
        self, num_classes: int, in_channels: int = 3, num_categories: int = 0, *, width: int = 256, neighbours: int = 32
    ) -> None:
        super().__init__()
        self.encoder, self.category = _Encoder(in_channels, width, neighbours), CategoryEmbedding(num_categories)
        widths, skips = (512, 256, 128, 64, 64), (256, 128, 64, in_channels)
        self.ups = nn.ModuleList(Dense(a + skip, b) for (a, b), skip in zip(pairwise(widths), skips, strict=True))
        self.local_head = Head([widths[-1] + self.category.width, 128], num_classes)
        self.global_head = Head([3 * width + self.category.width, width], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        kind = self.category(cloud, category).expand(-1, cloud.shape[1], -1)
        order, (*skips, local), globals_ = self.encoder(cloud)
        points = skips[0][..., :3]
        for up, skip in zip(self.ups, reversed(skips), strict=True):
            spread = ops.interpolate(local, points[:, : local.shape[1]], points[:, : skip.shape[1]])
            local = up(ops.join(spread, skip))
        logits = self.local_head(ops.join(local, kind)), self.global_head(ops.join(*globals_, kind))
        return Heads([restore_order(head, order) for head in logits])
