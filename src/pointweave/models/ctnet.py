"""The CT-block paper's networks: three blocks, and one head on each branch."""

from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import ConvBlock, CTBlock, Dense, Head, LocalEmbedding, OffsetAttention, sample_first
from pointweave.layers.dense import stack
from pointweave.models.network import CategoryEmbedding, Embedding, Heads, Network, restore_order, upsample

Branches = Literal["both", "convolution", "transformer", "unbridged"]  # Table 3.

_CHANNELS = (64, 128, 256, 512)  # Of the local branch, after the embedding and after each block.


class _Encoded(NamedTuple):
    order: Tensor
    cloud: Tensor  # In that order. A level's points are the first ones.
    locals_: list[Tensor]  # Each level's features. The list of a branch that is left out is empty.
    globals_: list[Tensor]

    def pooled(self) -> list[Tensor]:
        """The whole cloud, as each branch describes it."""
        branches = filter(None, [self.locals_[-1:], self.globals_])
        return [torch.cat([ops.global_pool(x)[0] for x in branch], -1) for branch in branches]

    def embedding(self, *points: Tensor) -> Embedding:
        return Embedding(torch.cat(self.pooled(), -1), restore_order(ops.join(*points), self.order))


class _Encoder(nn.Module):
    def __init__(self, in_channels: int, width: int, neighbours: int, branches: Branches) -> None:
        super().__init__()
        self.bridged = branches == "both"
        stages = _CHANNELS[:-1]
        self.has_local, self.has_global = branches != "transformer", branches != "convolution"
        if self.has_local:
            self.local = LocalEmbedding(in_channels, _CHANNELS[0], neighbours)
        if self.has_global:
            self.global_ = stack(in_channels, width, width)
        if self.bridged:
            self.blocks = nn.ModuleList(CTBlock(channels, width, neighbours) for channels in stages)
        else:
            self.convs = nn.ModuleList(ConvBlock(channels, neighbours) for channels in stages if self.has_local)
            self.attentions = nn.ModuleList(OffsetAttention(width) for _ in stages if self.has_global)

    def forward(self, cloud: Tensor) -> _Encoded:
        order = sample_first(cloud[..., :3], None if self.has_local else 1)
        cloud = ops.take(cloud, order)
        points = cloud[..., :3]
        locals_ = [self.local(cloud)] if self.has_local else []
        globals_ = [self.global_(cloud)] if self.has_global else []
        if self.bridged:
            for block in self.blocks:
                local, global_ = block(points, locals_[-1], globals_[-1])
                locals_.append(local)
                globals_.append(global_)
        else:
            for conv in self.convs:
                locals_.append(conv(points, locals_[-1]))
            for attention in self.attentions:
                globals_.append(attention(globals_[-1]))
        return _Encoded(order, cloud, locals_, globals_[1:])


class _TwoHeaded(Network):
    local_head: Head | None
    global_head: Head | None

    def _logits(self, branches: list[Tensor]) -> list[Tensor]:
        return [head(x) for head, x in zip(filter(None, [self.local_head, self.global_head]), branches, strict=True)]


class Classifier(_TwoHeaded):
    def __init__(
        self,
        num_classes: int,
        in_channels: int = 3,
        *,
        branches: Branches = "both",
        neighbours: int = 32,
        width: int = 256,
    ) -> None:
        super().__init__()
        self.encoder = encoder = _Encoder(in_channels, width, neighbours, branches)
        self.local_head = Head([_CHANNELS[-1], 1024, 512, 512], num_classes) if encoder.has_local else None
        self.global_head = Head([3 * width, 3 * width, width], num_classes) if encoder.has_global else None

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        return Heads(self._logits(self.encoder(cloud).pooled()))

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        encoded = self.encoder(cloud)
        return encoded.embedding(*(upsample(x, encoded.cloud) for x in encoded.locals_), *encoded.globals_)


class Segmenter(_TwoHeaded):
    def __init__(
        self,
        num_classes: int,
        in_channels: int = 3,
        num_categories: int = 0,
        *,
        branches: Branches = "both",
        neighbours: int = 32,
        width: int = 256,
    ) -> None:
        super().__init__()
        self.encoder = encoder = _Encoder(in_channels, width, neighbours, branches)
        self.category = CategoryEmbedding(num_categories)
        widths, skips = (512, 256, 128, 64, 64), (256, 128, 64, in_channels)
        steps = zip(pairwise(widths), skips, strict=True)
        self.ups = nn.ModuleList(Dense(a + skip, b) for (a, b), skip in steps if encoder.has_local)
        self.local_head = Head([widths[-1] + self.category.width, 128], num_classes) if encoder.has_local else None
        self.global_head = Head([3 * width + self.category.width, width], num_classes) if encoder.has_global else None

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        kind = self.category(cloud, category).expand(-1, cloud.shape[1], -1)
        encoded = self.encoder(cloud)
        branches = [ops.join(*parts, kind) for parts in (self._decode(encoded), encoded.globals_) if parts]
        return Heads([restore_order(logits, encoded.order) for logits in self._logits(branches)])

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        encoded = self.encoder(cloud)
        return encoded.embedding(*self._decode(encoded), *encoded.globals_)

    def _decode(self, encoded: _Encoded) -> list[Tensor]:
        """The local branch's features at every point, if there is such a branch."""
        if not encoded.locals_:
            return []
        *skips, local = encoded.cloud, *encoded.locals_
        for up, skip in zip(self.ups, reversed(skips), strict=True):
            local = up(ops.join(upsample(local, encoded.cloud[:, : skip.shape[1]]), skip))
        return [local]
