"""The two classifiers as the papers' equations have them: every edge and every score is a tensor.

They run on the weights of our networks, so the benchmark can check that both sides compute the same thing. They are
spared sampling, and take their input to be in farthest-point order already.
"""

import torch
import torch.nn.functional as F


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


def ctnet(network, points):
    def around_half(size):
        indices = nearest(points[:, : size // 2], points[:, :size], encoder.local.neighbours)
        return indices, grouped(points, indices)[1]

    encoder, globals_ = network.encoder, []
    indices, offsets = around_half(points.shape[1])
    local = dense(encoder.local.conv1, torch.cat([offsets, gather(points, indices)], 3))
    local = dense(encoder.local.conv2, local).amax(2)
    global_ = dense(encoder.global_[1], dense(encoder.global_[0], points))
    for block in encoder.blocks:
        indices, offsets = around_half(local.shape[1])
        own, differences = grouped(local, indices)
        edges = dense(block.conv1, torch.cat([offsets, differences, own], 3))
        global_ = attention(block.attention, global_ + dense(block.up, interpolated(edges.amax(2), points)))
        local = dense(block.conv2, edges + dense(block.down, global_[:, : edges.shape[1], None])).amax(2)
        globals_.append(global_)
    return head(network.local_head, local.amax(1)) + head(network.global_head, torch.cat(globals_, 2).amax(1))


def tcenet(network, points):
    x, levels = points, []
    for layer in network.layers:
        indices = nearest(x, x, layer.k)
        edges = torch.cat(grouped(x, indices), 3)
        if len(levels) < 2:
            query, key = torch.cat(grouped(points, indices), 3), dense(layer.key, edges)
            weights = (query.unsqueeze(4) * key.unsqueeze(3)).softmax(3)
            edges = dense(layer.out, (weights * layer.value(key).view_as(weights)).amax(3))
        else:
            edges = dense(layer.dense, edges)
        levels.append(x := edges.amax(2))
    x = dense(network.embed, torch.cat(levels, 2))
    return head(network.head, torch.cat([x.amax(1), x.mean(1)], 1))


LITERAL = {"ctnet": ctnet, "tcenet": tcenet}
