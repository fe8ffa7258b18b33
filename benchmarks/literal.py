"""The networks as the papers' equations have them: every edge and every score is a tensor.

They run on the weights of our networks, so a test can check that both sides compute the same thing. They are spared
sampling, and take their input to be in farthest-point order already.
"""

import torch
import torch.nn.functional as F
from torch import nn


def gather(x, indices):
    return x[torch.arange(len(x), device=x.device)[:, None, None], indices]


def nearest(query, support, k):
    return (2 * query @ support.mT - support.square().sum(2)[:, None]).topk(min(k, support.shape[1])).indices


def dense(layer, x):
    norm, rows = layer.norm, layer.linear(x).flatten(0, -2)
    rows = F.batch_norm(rows, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training)
    return F.leaky_relu(rows, norm.slope).unflatten(0, x.shape[:-1])


def head(layers, x):
    for layer in layers.hidden:
        x = F.dropout(dense(layer, x), 0.5, layers.training)
    return layers.logits(x)


def grouped(x, indices):
    """For each edge, its centre's features and its neighbour's less those."""
    theirs = gather(x, indices)
    own = x[:, : indices.shape[1], None].expand_as(theirs)
    return own, theirs - own


def interpolated(x, points):
    indices = nearest(points, points[:, : x.shape[1]], 3)
    weights = grouped(points, indices)[1].square().sum(3, keepdim=True).clamp_min(1e-8).reciprocal()
    return (F.normalize(weights, 1, 2) * gather(x, indices)).sum(2)


def attention(layer, x):
    weights = (layer.query(x) @ layer.key(x).mT).log_softmax(1).softmax(2)
    return x + dense(layer.out, weights @ layer.value(x) - x)


def ct_branches(encoder, points):
    """The local branch's features on each level, and the global branch's of all blocks side by side."""

    def around_half(size):
        indices = nearest(points[:, : size // 2], points[:, :size], encoder.local.neighbours)
        return indices, grouped(points, indices)[1]

    indices, offsets = around_half(points.shape[1])
    local = dense(encoder.local.conv1, torch.cat([offsets, gather(points, indices)], 3))
    local = dense(encoder.local.conv2, local).amax(2)
    global_ = dense(encoder.global_[1], dense(encoder.global_[0], points))
    locals_, globals_ = [local], []
    for block in encoder.blocks:
        indices, offsets = around_half(local.shape[1])
        own, differences = grouped(local, indices)
        edges = dense(block.conv1, torch.cat([offsets, differences, own], 3))
        global_ = attention(block.attention, global_ + dense(block.up, interpolated(edges.amax(2), points)))
        local = dense(block.conv2, edges + dense(block.down, global_[:, : edges.shape[1], None])).amax(2)
        locals_.append(local)
        globals_.append(global_)
    return locals_, torch.cat(globals_, 2)


def ct_classifier(network, points):
    locals_, global_ = ct_branches(network.encoder, points)
    return head(network.local_head, locals_[-1].amax(1)) + head(network.global_head, global_.amax(1))


def ct_segmenter(network, points):
    (*skips, local), global_ = ct_branches(network.encoder, points)
    for up, skip in zip(network.ups, reversed([points, *skips]), strict=True):
        local = dense(up, torch.cat([interpolated(local, points[:, : skip.shape[1]]), skip], 2))
    return head(network.local_head, local) + head(network.global_head, global_)


def graph_layer(layer, points, x):
    """A channel encoder, or a graph convolution."""
    indices = nearest(x, x, layer.k)
    edges = torch.cat(grouped(x, indices), 3)
    if not hasattr(layer, "key"):
        return dense(layer.dense, edges).amax(2)
    query, key = torch.cat(grouped(points, indices), 3), dense(layer.key, edges)
    weights = (query.unsqueeze(4) * key.unsqueeze(3)).softmax(3)
    return dense(layer.out, (weights * layer.value(key).view_as(weights)).amax(3)).amax(2)


def graph_classifier(network, points):
    x = points
    levels = [x := graph_layer(layer, points, x) for layer in network.layers]
    x = dense(network.embed, torch.cat(levels, 2))
    return head(network.head, torch.cat([x.amax(1), x.mean(1)], 1))


def encoder_segmenter(network, points):
    x, size = points, points.shape[1]
    levels = [x := graph_layer(layer, points, x) for layer in network.layers[:2]]
    for layer, stride in zip(network.layers[2:], (4, 16, 32), strict=True):
        centres = points[:, : -(-size // stride)]
        pooled = gather(x, nearest(centres, points[:, : x.shape[1]], network.neighbours)).amax(2)
        x = graph_layer(layer, centres, pooled)
        levels.append(interpolated(x, points))
    levels.append(dense(network.summary, x).amax(1, keepdim=True).expand(-1, size, -1))
    return head(network.head, dense(network.fuse, torch.cat(levels, 2)))


EQUATIONS = {
    ("ctnet", "classification"): ct_classifier,
    ("ctnet", "segmentation"): ct_segmenter,
    ("tcenet", "classification"): graph_classifier,
    ("tcenet", "segmentation"): encoder_segmenter,
    ("dgcnn", "classification"): graph_classifier,
}


class Literal(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network
        self.equations = EQUATIONS[network.blueprint.name, network.blueprint.task]

    def forward(self, points):
        return self.equations(self.network, points)
