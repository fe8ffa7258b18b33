"""The DGCNN classifier (Wang et al. 2019), which is also the frame of the channel-encoder classifier."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers import Dense, EdgeConv, Head
from pointweave.layers.norm import LEAKY
from pointweave.models.network import Heads, Network


class _GraphConv(EdgeConv):
    """EdgeConv, called as the channel encoder is."""

    def forward(self, points: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(features)


class Classifier(Network):
    first_layer: Callable[..., nn.Module] = _GraphConv

    def __init__(self, num_classes: int, in_channels: int = 3, *, neighbours: int = 20) -> None:
        super().__init__()
        first = [self.first_layer(in_channels, 64, neighbours, spatial=True), self.first_layer(64, 64, neighbours)]
        self.layers = nn.ModuleList([*first, _GraphConv(64, 128, neighbours), _GraphConv(128, 256, neighbours)])
        self.embed, self.head = Dense(512, 1024, slope=LEAKY), Head([2048, 512, 256], num_classes, slope=LEAKY)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        levels = [cloud]
        for layer in self.layers:
            levels.append(layer(cloud[..., :3], levels[-1]))
        return Heads([self.head(torch.cat(ops.global_pool(self.embed(ops.join(*levels[1:]))), -1))])
