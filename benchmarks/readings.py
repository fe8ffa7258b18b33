"""Other readings of the channel encoder, as networks for `--import readings`. Each has the paper's size, 1.87 million.

The paper has batch norm and LeakyReLU "on all layers", and names no place for them inside the encoder.
"""

from functools import partial

import torch
from torch import nn

import pointweave as pw
from pointweave import ops
from pointweave.layers import ChannelEncoder
from pointweave.layers.norm import LEAKY, Norm
from pointweave.models.dgcnn import GraphClassifier, graph_layers

SHARPNESS = 8


class Normalised(ChannelEncoder):
    """With one more batch norm and LeakyReLU: after the values, or after the maximum of the responses."""

    def __init__(self, in_channels, out_channels, k, *, spatial=False, after):
        super().__init__(in_channels, out_channels, k, spatial=spatial)
        self.of_values = Norm(6 * out_channels, LEAKY) if after == "values" else nn.Identity()
        self.of_maximum = Norm(out_channels, LEAKY) if after == "maximum" else nn.Identity()

    def encode(self, points, edges):
        offsets = ops.take(points, edges.indices) - points[:, :, None]
        query = torch.cat([points[:, :, None].expand_as(offsets), offsets], -1)
        key = self.key.norm(ops.take(edges.neighbour, edges.indices) + edges.centre[:, :, None])
        value = self.of_values(self.value(key)).unflatten(-1, (6, -1))
        response = (query[..., None] * key[..., None, :]).softmax(-2) * value
        return self.out(self.of_maximum(response.max(-2).values)).max(2).values


class Sharp(ChannelEncoder):
    """With larger queries, so that attention is uneven from the start. It is as if the cloud had another unit."""

    def encode(self, points, edges):
        return super().encode(points * SHARPNESS, edges)


class Unrelated(ChannelEncoder):
    """With the usual start, in which the six rows of values have nothing in common."""

    def __init__(self, *sizes, **options):
        super().__init__(*sizes, **options)
        self.value.reset_parameters()


READINGS = {
    "norm-after-values": partial(Normalised, after="values"),
    "norm-after-maximum": partial(Normalised, after="maximum"),
    "sharp": Sharp,
    "unrelated": Unrelated,
}


def classifier(layer, num_classes):
    return GraphClassifier(num_classes, graph_layers(layer, 3, 20))


for name, layer in READINGS.items():
    pw.register_model(name)(partial(classifier, layer))
