"""Arguments for the operators, and ways to compare them, for every back end."""

import torch
from torch.utils._pytree import tree_flatten, tree_map

from pointweave import ops
from pointweave.ops import Activation, Edges, Pooling


def activation(width, slope=0.2):
    return Activation(torch.randn(width), torch.randn(width), torch.randn(width), slope)


def edges(clouds, points, width, centres=None):
    centres = centres or (points + 1) // 2
    # With replacement, so that ties occur.
    indices = torch.randint(points, (clouds, centres, min(points, 11)))
    return Edges(torch.randn(clouds, points, width), torch.randn(clouds, centres, width), indices)


def pooling(width):
    return Pooling(torch.randn(width).sign(), measure=True)


def weight(rows, columns):
    return torch.randn(rows, columns) / columns**0.5


ARGUMENTS = {
    "linear": lambda b, n, c: (torch.randn(b, n, c), weight(c + 3, c), activation(c + 3)),
    "activate": lambda b, n, c: (torch.randn(b, n, c), activation(c, 0.0)),
    "join": lambda b, n, c: (torch.randn(b, n, c), torch.randn(b, n, 2)),
    "moments": lambda b, n, c: (torch.randn(b, n, c) + 3,),
    "global_pool": lambda b, n, c: (torch.randn(b, n, c).round(decimals=1),),
    "offset_attention": lambda b, n, c: (
        weight(b * n, c).view(b, n, c) * 3,
        torch.randn(b, n, c),
        *torch.randn(2, b, n, c + 3),
    ),
    "pool_linear": lambda b, n, c: (torch.randn(b, n, c) + 1, weight(c + 3, c), pooling(c + 3)),
    "pool_edges": lambda b, n, c: (edges(b, n, c), pooling(c)),
    "pool_edge_layer": lambda b, n, c: (
        edges(b, n, c),
        activation(c),
        weight(c + 3, c),
        torch.randn(b, (n + 1) // 2, c + 3),
        pooling(c + 3),
    ),
    "pool_encoded_edges": lambda b, n, c: (
        edges(b, n, c, centres=n),
        activation(c),
        torch.randn(b, n, 3),
        weight(6 * c, c),
        torch.randn(6 * c),
        weight(c + 3, c),
        pooling(c + 3),
    ),
    "attend_edges": lambda b, n, c: (edges(b, n, c), activation(c), torch.randn(b, n, c)),
    "mix_edges": lambda b, n, c: (edges(b, n, c % 20), torch.randn(b, n, c)),
}


def run(function, arguments, dtype, device="cpu"):
    """The outputs, then the gradients of a fixed random blend of them."""

    def prepare(x):
        if isinstance(x, Pooling):
            return Pooling(x.sign.to(device, dtype), x.measure)
        if not torch.is_tensor(x):
            return x
        return x.to(device, dtype, copy=True).requires_grad_() if x.is_floating_point() else x.to(device)

    arguments = tree_map(prepare, arguments, is_leaf=lambda x: isinstance(x, Pooling))
    inputs = [x for x in tree_flatten(arguments)[0] if torch.is_tensor(x) and x.requires_grad]
    outputs = [x for x in tree_flatten(function(*arguments))[0] if torch.is_tensor(x)]
    random = torch.Generator().manual_seed(1)
    loss = sum((x * torch.randn(x.shape, generator=random).to(device)).sum() for x in outputs)
    return [x.detach().cpu().double() for x in (*outputs, *torch.autograd.grad(loss, inputs))]


def errors(found, wanted):
    return [float((a - b).norm() / b.norm().clamp_min(1)) for a, b in zip(found, wanted, strict=True)]


def grid(size):
    side = torch.arange(round(size ** (1 / 3)) + 1.0)
    return torch.cartesian_prod(side, side, side)[:size].expand(2, -1, -1)


CLOUDS = {
    "random": lambda size: torch.randn(2, size, 3),
    "grid": grid,
    "repeated": lambda size: torch.randn(2, size // 7 + 1, 3).repeat(1, 7, 1)[:, :size],
    "equal": lambda size: torch.ones(2, size, 3),
    "plane": lambda size: torch.randn(2, size, 3) * torch.tensor([1, 1, 0]),
    "far": lambda size: torch.randn(2, size, 3) + 1000,
    "skewed": lambda size: torch.randn(2, size, 3) ** 7,
}


def assert_nearest(query, support, k, tolerance):
    found = ops.knn(query, support, k)
    distances = torch.cdist(query.double(), support.double(), compute_mode="donot_use_mm_for_euclid_dist").square()
    wanted = distances.topk(min(k, support.shape[1]), largest=False).values
    torch.testing.assert_close(distances.gather(2, found), wanted, rtol=1e-5, atol=tolerance)
    assert (found.sort().values.diff() > 0).all()


def results_of(network, call, *inputs):
    """The logits of a step of training, all its gradients, the buffers that it leaves, and then a prediction."""
    torch.manual_seed(1)
    logits = call(*inputs)
    grads = torch.autograd.grad(logits.float().square().mean(), list(network.parameters()))
    network.eval()
    with torch.no_grad():
        results = logits, _flat(grads), _flat(network.buffers()), call(*inputs)
    return [x.detach().cpu().double() for x in results]


def _flat(tensors):
    return torch.cat([x.flatten() for x in tensors])


def padded(lengths, width=3, fill=torch.nan):
    """A batch of clouds of these sizes, and the sizes as a tensor."""
    batch = torch.randn(len(lengths), max(lengths), width)
    for cloud, length in zip(batch, lengths, strict=True):
        cloud[length:] = fill
    return batch, torch.tensor(lengths)


def unequal_results(points, lengths):
    """Every operator that takes lengths, but for the grid."""
    picks = ops.farthest_point_sample(points, 6, lengths=lengths)
    centres, counts = ops.take(points, picks), lengths.clamp_max(6)
    return (
        picks,
        ops.knn(centres, points, 4, lengths=lengths, query_lengths=counts),
        ops.ball_query(centres, points, 1.0, 4, lengths=lengths, query_lengths=counts),
        ops.interpolate(centres, centres, points, lengths=counts, fine_lengths=lengths),
    )
