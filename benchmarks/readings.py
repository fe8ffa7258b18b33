"""Other readings and starts of the channel encoder, for controls.py. Each has the paper's size, 1.87 million.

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
from pointweave.ops.reference import queries


class Normalised(ChannelEncoder):
    """With one more batch norm and LeakyReLU: after the values, or after the maximum of the responses."""

    def __init__(self, in_channels, out_channels, k, *, spatial=False, after):
        super().__init__(in_channels, out_channels, k, spatial=spatial)
        self.of_values = Norm(6 * out_channels, LEAKY) if after == "values" else nn.Identity()
        self.of_maximum = Norm(out_channels, LEAKY) if after == "maximum" else nn.Identity()

    def encode(self, points, edges):
        query = queries(points, edges.indices)
        key = self.key.norm(ops.take(edges.neighbour, edges.indices) + edges.centre[:, :, None])
        value = self.of_values(self.value(key)).unflatten(-1, (6, -1))
        response = (query[..., None] * key[..., None, :]).softmax(-2) * value
        return self.out(self.of_maximum(response.max(-2).values)).max(2).values


class Scaled(ChannelEncoder):
    """With its queries scaled. Larger ones make attention uneven from the start, and zeros turn it off."""

    def __init__(self, *sizes, factor, **options):
        super().__init__(*sizes, **options)
        self.factor = factor

    def encode(self, points, edges):
        return super().encode(points * self.factor, edges)


class Unrelated(ChannelEncoder):
    """With the usual start, in which the six rows of values have nothing in common."""

    def __init__(self, *sizes, **options):
        super().__init__(*sizes, **options)
        self.value.reset_parameters()


class Passing(ChannelEncoder):
    """Starts as a graph convolution: the values and the last convolution pass the keys on."""

    def __init__(self, *sizes, **options):
        super().__init__(*sizes, **options)
        identity = torch.eye(self.value.in_features)
        self.value.weight.detach().mul_(0.1).add_(identity.repeat(6, 1))
        self.out.linear.weight.detach().copy_(identity)


READINGS = {
    "norm-after-values": partial(Normalised, after="values"),
    "norm-after-maximum": partial(Normalised, after="maximum"),
    "sharp": partial(Scaled, factor=8),
    "no-attention": partial(Scaled, factor=0),
    "unrelated": Unrelated,
    "passing": Passing,
    "mean": partial(ChannelEncoder, pooling="mean"),
}


def classifier(layer, num_classes):
    return GraphClassifier(num_classes, graph_layers(layer, 3, 20))


for name, layer in READINGS.items():
    pw.register_model(name)(partial(classifier, layer))
