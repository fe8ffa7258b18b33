"""Each kernel against its reference, forward and backward."""

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_map

from pointweave import ops
from pointweave.ops import Activation, Edges, Pooling, cpu, reference

# Clouds, points, channels: one of everything, sizes that no vector width divides, and a product deeper than a slice.
SIZES = [(1, 1, 1), (2, 7, 5), (3, 131, 37), (2, 256, 64), (2, 50, 530)]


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


def run(function, arguments, dtype):
    """The outputs, then the gradients of a fixed random blend of them."""

    def prepare(x):
        if isinstance(x, Pooling):
            return Pooling(x.sign.to(dtype), x.measure)
        return x.to(dtype, copy=True).requires_grad_() if torch.is_tensor(x) and x.is_floating_point() else x

    arguments = tree_map(prepare, arguments, is_leaf=lambda x: isinstance(x, Pooling))
    inputs = [x for x in tree_flatten(arguments)[0] if torch.is_tensor(x) and x.requires_grad]
    outputs = [x for x in tree_flatten(function(*arguments))[0] if torch.is_tensor(x)]
    random = torch.Generator().manual_seed(1)
    loss = sum((x * torch.randn(x.shape, generator=random)).sum() for x in outputs)
    return [x.detach().double() for x in (*outputs, *torch.autograd.grad(loss, inputs))]


def errors(found, wanted):
    return [float((a - b).norm() / b.norm().clamp_min(1)) for a, b in zip(found, wanted, strict=True)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ARGUMENTS)
def test_kernel_equals_reference(name, size):
    arguments = ARGUMENTS[name](*size)
    wanted = run(getattr(reference, name), arguments, torch.float64)
    assert max(errors(run(getattr(cpu, name), arguments, torch.float32), wanted)) < 2e-5


@pytest.mark.parametrize("size", SIZES)
def test_summed_encoder_equals_reference(size):
    arguments = *ARGUMENTS["pool_encoded_edges"](*size), True
    wanted = run(reference.pool_encoded_edges, arguments, torch.float64)
    assert max(errors(run(cpu.pool_encoded_edges, arguments, torch.float32), wanted)) < 2e-5


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["linear", "offset_attention", "pool_linear", "pool_edge_layer", "pool_encoded_edges"])
def test_bf16_stays_near_reference(name, size):
    arguments = ARGUMENTS[name](*size)
    wanted = run(getattr(reference, name), arguments, torch.float64)
    found = errors(run(torch.autocast("cpu")(getattr(cpu, name)), arguments, torch.float32), wanted)
    assert found[0] < 0.02
    assert max(found) < 0.2  # Rounding can hand a maximum, and so its gradient, to another edge.


@pytest.mark.parametrize("size", SIZES)
def test_linear_without_gradients_fuses_to_the_same_result(size):
    arguments = ARGUMENTS["linear"](*size)
    with torch.no_grad():
        torch.testing.assert_close(cpu.linear(*arguments), reference.linear(*arguments), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("size", SIZES)
def test_interpolation_equals_reference(size):
    clouds, points, width = size
    coarse = torch.randn(clouds, points, 3)
    coarse[:, -1] = coarse[:, 0]
    fine = torch.cat([coarse, torch.randn(clouds, 45, 3)], 1)
    indices, features = ops.knn(fine, coarse, 3), (torch.randn(clouds, points, width),)
    found = run(lambda x: cpu.interpolate(x, indices, coarse, fine), features, torch.float32)
    wanted = run(lambda x: reference.interpolate(x, indices, coarse.double(), fine.double()), features, torch.float64)
    assert max(errors(found, wanted)) < 1e-5


def test_interpolation_by_hand():
    coarse = torch.tensor([[[1.0, 0, 0], [0, 2, 0], [0, 0, 2], [9, 9, 9]]])
    features = torch.tensor([[[6.0], [12], [0], [1000]]])
    assert ops.interpolate(features, coarse, torch.zeros(1, 1, 3)).item() == pytest.approx((6 + 12 / 4) / 1.5)


def test_peaked_attention_keeps_every_row():
    (query, key), ones = torch.randn(2, 1, 200, 16) * 30, torch.ones(1, 200, 4)
    torch.testing.assert_close(ops.offset_attention(query, key, ones, 0 * ones), ones)


def test_variance_survives_a_large_mean():
    x = torch.randn(4, 5000, 20) + 1000
    torch.testing.assert_close(ops.moments(x).variance, x.double().var((0, 1), correction=0).float(), atol=1e-3, rtol=0)


def test_indices_out_of_range_are_refused():
    good = edges(2, 7, 5)
    with pytest.raises(IndexError):
        ops.pool_edges(good._replace(indices=good.indices + 7), pooling(5))


def test_mixing_refuses_the_values_of_other_points():
    with pytest.raises(ValueError, match="does not fit"):
        ops.mix_edges(edges(2, 7, 5), torch.randn(2, 6, 9))


@pytest.mark.parametrize(
    "name", [name for name in ARGUMENTS if name not in ("join", "moments", "global_pool", "mix_edges")]
)
def test_mismatched_shapes_are_refused_before_any_kernel_runs(name):
    arguments, structure = tree_flatten(ARGUMENTS[name](2, 40, 20))
    floats = [i for i, x in enumerate(arguments) if torch.is_tensor(x) and x.is_floating_point()]
    for i in floats:
        cut = [x[..., :-1] if j == i else x for j, x in enumerate(arguments)]
        with pytest.raises((ValueError, RuntimeError)):
            getattr(ops, name)(*structure.unflatten(cut))
