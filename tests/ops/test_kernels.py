"""Each kernel against its reference, forward and backward."""

import pytest
import torch
from ops.cases import ARGUMENTS, edges, errors, pooling, run
from torch.utils._pytree import tree_flatten

from pointweave import ops
from pointweave.ops import cpu, reference

# Clouds, points, channels: one of everything, sizes that no vector width divides, and a product deeper than a slice.
SIZES = [(1, 1, 1), (2, 7, 5), (3, 131, 37), (2, 256, 64), (2, 50, 530)]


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


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("spread", [0.3, 4])
def test_attention_over_many_strips_and_shares_equals_reference(spread, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    arguments = *torch.randn(2, 2, 700, 8) * spread, *torch.randn(2, 2, 700, 11)
    wanted = run(reference.offset_attention, arguments, torch.float64)
    assert max(errors(run(cpu.offset_attention, arguments, torch.float32), wanted)) < 5e-5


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


@pytest.mark.parametrize("backend", [ops, reference])
@pytest.mark.parametrize("balls", [1, 13, 32])
def test_intrusion_is_how_far_neighbours_reach_into_the_freest_ball(backend, balls):
    query, support = torch.randn(2, 30, 3), torch.randn(2, 50, 3)
    directions = torch.nn.functional.normalize(torch.randn(balls, 3), dim=1)
    indices = torch.randint(-1, 50, (2, 30, 40))
    indices[:, 0] = -1
    distances = torch.cdist(ops.take(support, indices), query[:, :, None] + 1.5 * directions)
    reach = (1.5**2 - distances.square()).clamp_min(0) / 3 * (indices >= 0)[..., None]
    found = backend.intrusion(query, support, indices, directions, 1.5)
    torch.testing.assert_close(found, reach.amax(2).amin(2), atol=1e-4, rtol=0)
    assert found.max() > 0.1
