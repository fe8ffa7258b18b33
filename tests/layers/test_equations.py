"""Each layer against the papers' equations, written out with every edge and the whole attention matrix.

In float64 the layers run on the reference operators, and in float32 on the kernels.
"""

import copy

import pytest
import torch
import torch.nn.functional as F

from pointweave.layers import (
    ChannelEncoder,
    ChannelwiseAttention,
    ConvBlock,
    CTBlock,
    Dense,
    DoubleEdgeConv,
    EdgeConv,
    LocalEmbedding,
    OffsetAttention,
    PointwiseAttention,
    SetAbstraction,
    Transform,
    sample_first,
)
from pointweave.layers.dense import Dropout


def normalise(norm, y):
    rows = F.batch_norm(y.flatten(0, -2), norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training)
    return F.leaky_relu(rows, norm.slope).view_as(y)


def dense(layer, x):
    return normalise(layer.norm, x @ layer.linear.weight.T)


def nearest(query, support, k):
    return (query[:, :, None] - support[:, None]).square().sum(-1).argsort(-1)[..., :k]


def group(values, indices):
    return torch.stack([cloud[rows] for cloud, rows in zip(values, indices, strict=True)])


def own_and_offset(values, indices):
    neighbours = group(values, indices)
    own = values[:, : indices.shape[1], None].expand_as(neighbours)
    return own, neighbours - own


def edge_conv(layer, x):
    return dense(layer.dense, torch.cat(own_and_offset(x, nearest(x, x, layer.k)), -1)).amax(2)


def double_edge_conv(layer, x):
    indices = nearest(x[..., :3], x[..., :3], layer.k)
    return dense(layer.second, dense(layer.dense, torch.cat(own_and_offset(x, indices), -1))).amax(2)


def set_abstraction(layer, points, features, count):
    indices = nearest(points[:, :count], points, layer.neighbours)
    outside = own_and_offset(points, indices)[1].norm(dim=-1) > layer.radius
    assert outside.any() and not outside[..., 1:].all()
    indices = torch.where(outside, indices[..., :1], indices)
    edges = torch.cat([own_and_offset(points, indices)[1], group(features, indices)], -1)
    return dense(layer.conv3, dense(layer.conv2, dense(layer.conv1, edges))).amax(2)


def transform(layer, x):
    hidden = dense(layer.embed, dense(layer.front, x)).amax(1)
    matrix = layer.change(dense(layer.hidden[1], dense(layer.hidden[0], hidden))).view(-1, 5, 5) + torch.eye(5)
    return x @ matrix, matrix


def channel_encoder(layer, points, features):
    indices = nearest(features, features, layer.k)
    q = torch.cat(own_and_offset(points, indices), -1)  # Eq. 1
    k = dense(layer.key, torch.cat(own_and_offset(features, indices), -1))  # Eq. 2
    v = torch.stack(layer.value(k).chunk(6, -1), -2)  # Eq. 3
    a = torch.einsum("bnkq,bnkc->bnkqc", q, k).exp()  # Eq. 4
    b = a / a.sum(-2, keepdim=True) * v  # Eq. 5 and 6
    pool = {"max": torch.amax, "mean": torch.mean, "sum": torch.sum}[layer.pooling]
    return dense(layer.out, pool(b, -2)).amax(2)  # Eq. 7 and 8


def pointwise_attention(layer, points, features):
    own, difference = own_and_offset(features, nearest(features, features, layer.k))
    q = layer.score(difference).softmax(-1)
    w = torch.stack(layer.out.linear.weight.split(features.shape[-1], 1))
    y = torch.einsum("bnjm,moc,bnjc->bnjo", q, w, own + difference).mean(2)
    return normalise(layer.out.norm, y)


def channelwise_attention(layer, points, features):
    indices, h = nearest(features, features, layer.k), dense(layer.value, features)
    a = dense(layer.score, torch.cat([own_and_offset(x, indices)[1] for x in (points, h)], -1)).softmax(2)
    return normalise(layer.norm, (a * group(h, indices)).sum(2))


def offset_attention(layer, x):
    a = (layer.query(x) @ (layer.key or layer.query)(x).mT).exp()  # Eq. 2 and 3
    a = a / a.sum(1, keepdim=True)  # Eq. 4
    a = a / a.sum(2, keepdim=True)
    return dense(layer.out, a @ layer.value(x) - x) + x  # Eq. 5 and 7


def local_embedding(layer, cloud):
    points = cloud[..., :3]
    indices = nearest(points[:, : (cloud.shape[1] + 1) // 2], points, layer.neighbours)
    edges = torch.cat([own_and_offset(points, indices)[1], group(cloud, indices)], -1)
    return dense(layer.conv2, dense(layer.conv1, edges)).amax(2)


def conv1(layer, points, local):
    count = (local.shape[1] + 1) // 2
    indices = nearest(points[:, :count], points[:, : local.shape[1]], layer.neighbours)
    own, difference = own_and_offset(local, indices)
    return dense(layer.conv1, torch.cat([own_and_offset(points, indices)[1], difference, own], -1))


def conv_block(layer, points, local):
    return dense(layer.conv2, conv1(layer, points, local)).amax(2)


def ct_block(layer, points, local, global_):
    f2 = conv1(layer, points, local)
    count = f2.shape[1]
    sources = nearest(points, points[:, :count], 3)
    weights = 1 / own_and_offset(points, sources)[1].square().sum(-1, keepdim=True).clamp_min(1e-8)
    ft1 = dense(layer.up, (group(f2.amax(2), sources) * weights).sum(2) / weights.sum(2))
    global_ = offset_attention(layer.attention, ft1 + global_)  # Eq. 1
    ft2 = dense(layer.down, global_[:, :count])
    return dense(layer.conv2, f2 + ft2[:, :, None]).amax(2), global_


def points_and_features(n):
    return [(3, n, 3), (3, n, 5)]


CASES = {
    "dense": (lambda: Dense(7, 19), dense, lambda n: [(3, n, 7)]),
    "edge_conv": (lambda: EdgeConv(5, 19, k=6), edge_conv, lambda n: [(3, n, 5)]),
    "double_edge_conv": (
        lambda: DoubleEdgeConv(5, (9, 19), k=6, spatial=True),
        double_edge_conv,
        lambda n: [(3, n, 5)],
    ),
    "set_abstraction": (lambda: SetAbstraction(5, (7, 9, 19), 1.5, 6), set_abstraction, points_and_features),
    "transform": (lambda: Transform(5, Dense(5, 128)), transform, lambda n: [(9, n, 5)]),
    "tied_attention": (lambda: OffsetAttention(20, tied=True), offset_attention, lambda n: [(3, n, 20)]),
    "channel_encoder": (lambda: ChannelEncoder(5, 19, k=6), channel_encoder, points_and_features),
    "mean_encoder": (lambda: ChannelEncoder(5, 19, k=6, pooling="mean"), channel_encoder, points_and_features),
    "sum_encoder": (lambda: ChannelEncoder(5, 19, k=6, pooling="sum"), channel_encoder, points_and_features),
    "pointwise_attention": (lambda: PointwiseAttention(5, 19, k=6), pointwise_attention, points_and_features),
    "channelwise_attention": (lambda: ChannelwiseAttention(5, 19, k=6), channelwise_attention, points_and_features),
    "conv_block": (lambda: ConvBlock(5, neighbours=6), conv_block, points_and_features),
    "offset_attention": (lambda: OffsetAttention(20), offset_attention, lambda n: [(3, n, 20)]),
    "local_embedding": (lambda: LocalEmbedding(4, 19, neighbours=6), local_embedding, lambda n: [(3, n, 4)]),
    "ct_block": (lambda: CTBlock(9, 20, neighbours=6), ct_block, lambda n: [(3, n, 3), (3, n - 2, 9), (3, n, 20)]),
}


def observe(function, layer, inputs):
    """Outputs, the gradients of inputs and parameters, and running statistics."""
    inputs = [x.to(next(layer.parameters()).dtype, copy=True).requires_grad_() for x in inputs]
    outputs = function(layer, *inputs, *[4] * isinstance(layer, SetAbstraction))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    loss = sum((x * torch.arange(x.numel(), dtype=torch.float64).sin().view_as(x)).sum() for x in outputs)
    gradients = torch.autograd.grad(loss, [*inputs, *layer.parameters()], materialize_grads=True)
    return [x.detach() for x in (*outputs, *gradients, *layer.buffers())]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 2e-4)])
@pytest.mark.parametrize("points", [5, 45], ids=["fewer points than k", "45 points"])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_layer_equals_its_equations(name, training, points, dtype, tolerance):
    make, equations, shapes = CASES[name]
    layer = make().train(training)
    for key, values in layer.state_dict().items():
        if "query" in key:  # As it starts, attention is too even to show a fault.
            values.mul_(20)
        if "norm" in key:  # Negative scales too, which turn a maximum into a minimum.
            values.copy_(torch.rand_like(values) + 0.5 if "var" in key else torch.randn_like(values) / 2)
    inputs = [torch.randn(shape) for shape in shapes(points)]
    wanted = observe(equations, copy.deepcopy(layer).double(), inputs)
    found = observe(type(layer).forward, layer.to(dtype), inputs)
    for a, b in zip(found, wanted, strict=True):
        assert (a - b).norm() <= tolerance * max(b.norm(), 1)


def test_dense_on_joined_parts_equals_dense_on_their_concatenation():
    layer, (x, y), shared = Dense(14, 19), torch.randn(2, 3, 40, 5), torch.randn(3, 1, 4)
    wanted = layer(torch.cat([x, y, shared.expand(-1, 40, -1)], -1))
    torch.testing.assert_close(layer.joined(x, y, shared, shared[..., :0]), wanted)


def test_tied_attention_has_one_weight_that_must_learn_slowly():
    layer = OffsetAttention(8, tied=True)
    assert [id(weight) for weight in layer.score_weights()] == [id(layer.query.weight)]


def test_sample_first_is_a_permutation_that_leads_with_the_farthest_points():
    points = torch.tensor([[[x, 0.0, 0] for x in (1, 0, 10, 4, 6)]])
    assert sample_first(points).tolist() == [[2, 1, 3, 0, 4]]


def test_layers_work_between_ordinary_ones_under_autocast():
    network = torch.nn.Sequential(torch.nn.Linear(3, 32), EdgeConv(32, 32), OffsetAttention(32), torch.nn.Linear(32, 2))
    with torch.autocast("cpu"):
        network(torch.randn(2, 50, 3)).sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())


def test_dropout_of_another_share_keeps_the_mean():
    layer = Dropout()
    layer.share = 0.1
    dropped = layer(torch.ones(999, 37))
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.1, 1), abs=0.015)


def test_dropout_doubles_a_fresh_random_half():
    first, second = (Dropout()(torch.ones(999, 37)) for _ in range(2))
    assert first.unique().tolist() == [0, 2]
    assert (first.mean(0) - 1).abs().max() < 0.15
    assert (first == second).float().mean() == pytest.approx(0.5, abs=0.01)
    assert Dropout().eval()(first) is first
