"""PointNet (Qi et al. 2017): layers on single points, two learnt transforms, and one maximum."""

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import Dense, Head, Transform
from pointweave.layers.dense import stack
from pointweave.models.network import CategoryEmbedding, Embedding, Heads, Network

_ORTHOGONALITY = 0.001  # The weight of the loss that keeps the features' transform near a rotation.


def _transform(size: int) -> Transform:
    return Transform(size, stack(size, 64, 128))


def _penalty(matrix: Tensor) -> Tensor:
    """Eq. 2, averaged over the clouds."""
    with torch.autocast(matrix.device.type, enabled=False):
        error = matrix @ matrix.mT - torch.eye(matrix.shape[1], device=matrix.device)
    return _ORTHOGONALITY * error.square().sum((1, 2)).mean()


class Classifier(Network):
    def __init__(self, num_classes: int, in_channels: int = 3) -> None:
        super().__init__()
        self.align = _transform(3)
        self.first = Dense(in_channels, 64)
        self.align_first = _transform(64)
        self.second = Dense(64, 128)
        self.embed = Dense(128, 1024)
        self.head = Head([1024, 512, 256], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        embedding, matrix = self._encode(cloud)
        return Heads([self.head(embedding.shape)], _penalty(matrix))

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        return self._encode(cloud)[0]

    def _encode(self, cloud: Tensor) -> tuple[Embedding, Tensor]:
        aligned, matrix = self.align_first(self.first(self.align.turn(cloud)))
        points = self.second(aligned)
        return Embedding(self.embed.pool(points), points), matrix


class Segmenter(Network):
    def __init__(self, num_classes: int, in_channels: int = 3, num_categories: int = 0) -> None:
        super().__init__()
        self.align = _transform(3)
        self.first = Dense(in_channels, 64)
        self.before = nn.ModuleList([Dense(64, 128), Dense(128, 128)])
        self.align_third = _transform(128)
        self.after = nn.ModuleList([Dense(128, 512), Dense(512, 2048)])
        self.category = CategoryEmbedding(num_categories)
        self.fuse = Dense(64 + 128 + 128 + 512 + 2048 + 2048 + self.category.width, 256)
        self.head = Head([256, 256, 128], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        embedding, matrix = self._encode(cloud, category)
        return Heads([self.head(embedding.points)], _penalty(matrix))

    def features(self, cloud: Tensor, category: Tensor | None = None) -> Embedding:
        return self._encode(cloud, category)[0]

    def _encode(self, cloud: Tensor, category: Tensor | None) -> tuple[Embedding, Tensor]:
        kind = self.category(cloud, category)
        levels = [self.first(self.align.turn(cloud))]
        for layer in self.before:
            levels.append(layer(levels[-1]))
        x, matrix = self.align_third(levels[-1])
        for layer in self.after:
            levels.append(x := layer(x))
        shape = ops.global_pool(x)[0]
        return Embedding(shape, self.fuse.joined(ops.join(*levels[:-1]), x, shape[:, None], kind)), matrix
