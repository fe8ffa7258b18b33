"""The pieces of a scene's sampling and network, against plain forms."""

import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.layers import PointConv
from pointweave.layers.pyramid import describe_shape
from pointweave.ops import reference
from pointweave.sampling.scenes import inputs
from pointweave.sampling.scenes.rows import thin
from pointweave.sampling.scenes.spacing import grid_for, spacing_of


@pytest.mark.parametrize(("radius", "k"), [(0.7, 5), (2.0, 12), (3.0, 64)])
def test_neighbourhoods_are_the_nearest_in_a_ball_repeated(radius, k):
    support, query = torch.rand(2, 600, 3) * 10 - 5, torch.rand(2, 200, 3) * 14 - 7
    for points in query, support:
        assert torch.equal(
            ops.neighbourhoods(points, support, radius, k), reference.neighbourhoods(points, support, radius, k)
        )


def test_spread_groups_and_means_match_the_reference():
    points, indices = torch.randn(2, 300, 3) + 50, torch.randint(300, (2, 300, 7))
    torch.testing.assert_close(ops.spread(points, indices), reference.spread(points, indices), atol=1e-4, rtol=0)
    cells = torch.randint(-4, 4, (2000, 3), dtype=torch.int32)
    assert torch.equal(ops.group_cells(cells), reference.group_cells(cells))
    assert ops.group_cells(cells[:0]).shape == (0,)
    voxels = ops.grid_subsample(points, 1)
    torch.testing.assert_close(ops.pool_voxels(points, voxels), reference.pool_voxels(points, voxels, "mean"))


@pytest.mark.parametrize(("clouds", "widths", "k"), [(1, (32, 8, 64), 12), (2, (21, 35, 7), 1)])
def test_point_conv_follows_its_equation(clouds, widths, k):
    layer = PointConv(*widths)
    source, own = (
        ops.Placed(torch.randn(clouds, n, c, requires_grad=True), torch.randn(clouds, n, 3))
        for n, c in zip((90, 1100), widths, strict=False)
    )
    indices = torch.randint(90, (clouds, 1100, k))
    offsets = ops.take(source.points, indices) - own.points[:, :, None]
    edges = torch.cat([ops.take(source.features, indices), offsets, own.features[:, :, None].expand(-1, -1, k, -1)], -1)
    pooled = layer.linear(edges).max(2).values
    wanted = torch.nn.functional.leaky_relu(
        (pooled - pooled.mean((0, 1))) / (pooled.var((0, 1), correction=0) + 1e-5).sqrt(), 0.2
    )
    found, blend = layer(source, own, indices), torch.randn_like(wanted)
    inputs = source.features, own.features, layer.linear.weight
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    for ours, plain in zip(*(torch.autograd.grad(x, inputs, blend) for x in (found, wanted)), strict=True):
        assert (ours - plain).norm() < 1e-3 * plain.norm()
    with torch.no_grad():
        torch.testing.assert_close(layer.eval()(source, own, indices), layer.norm(pooled), atol=1e-4, rtol=1e-4)


def test_the_shape_of_a_plane_tells_its_slope_at_any_heading():
    normal = torch.nn.functional.normalize(torch.tensor([0.3, -0.5, 0.8]), dim=0)
    points = torch.randn(1, 40, 3)
    points -= (points @ normal)[..., None] * normal
    indices = torch.arange(40).expand(1, 40, 40)
    shape = describe_shape(ops.spread(points, indices)[0])
    turned = points @ torch.tensor([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
    torch.testing.assert_close(describe_shape(ops.spread(turned, indices)[0]), shape, atol=0.01, rtol=0)
    torch.testing.assert_close(shape[3], normal[2].square().expand(40), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "options"), [("ctnet", {"branches": "both"}), ("ctnet", {"branches": "unbridged"}), ("tcenet", {})]
)
def test_a_scene_network_knows_neither_place_nor_order_nor_batch(name, options):
    network = pw.create_model(name, "scene", num_classes=3, in_channels=5, **options)
    clouds = torch.randint(4096, (2, 500, 5)) / 4096 * torch.tensor([0.6, 0.6, 0.1, 1, 1])
    network(clouds).square().sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())
    with torch.no_grad():
        logits, order = network.eval()(clouds), torch.randperm(500)
        moved = network(clouds[1:, order] + torch.tensor([3, -2, 1, 0, 0]))
    assert (moved - logits[1:, order]).abs().median() < 1e-4 * logits.std()


def heights_of(points):
    settings = Preprocessing.of(points=1, grid=1)
    cloud = inputs.network_input(points, np.empty((len(points), 0), np.float32), np.arange(len(points)), settings)
    return (cloud[:, 3:].abs() * 2).expm1().numpy() / 4


def test_the_floor_follows_slopes_passes_under_wide_roofs_and_ignores_low_noise():
    points = np.random.default_rng(0).uniform(0, 220, (90_000, 3)).astype(np.float32)
    is_roof = (np.abs(points[:, :2] - 110) < 45).all(1)
    points[:, 2] = np.where(is_roof, 20, 0)
    points[:30, 2] = -40
    heights = heights_of(points)[30:]
    assert np.allclose(heights[is_roof[30:], -1], 20, atol=0.01) and heights[~is_roof[30:]].max() < 0.01
    points[:, 2] = points[:, 0] / 2
    assert heights_of(points)[points[:, 0] < 150].max() < 1.1


@pytest.mark.parametrize("radius", [1, 2, 5, 16])
def test_the_window_filter_is_a_plain_minimum(radius):
    raster = torch.randn(23, 41)
    wanted = -torch.max_pool2d(-raster[None], 2 * radius + 1, 1, radius)[0]
    assert np.array_equal(inputs._filtered(raster.numpy(), radius, np.minimum), wanted)


def test_thinning_in_parts_or_in_any_order_keeps_the_same_rows():
    random = np.random.default_rng(0)
    rows = np.column_stack(
        [random.integers(-300, 300, (5000, 3)), np.zeros(5000), random.integers(9, size=5000)]
    ).astype(np.int32)
    rows[:500, :3] = rows[500:1000, :3]

    def thinned(own):
        return own[thin(own)[0]]

    in_parts = thinned(np.concatenate([thinned(part) for part in np.split(random.permutation(rows), 4)]))
    assert np.array_equal(np.unique(in_parts, axis=0), np.unique(thinned(rows), axis=0)) and len(in_parts) < 800


def test_the_grid_follows_the_density():
    points = np.random.default_rng(0).uniform(0, 50, (40_000, 3)) * [1, 1, 0]
    assert spacing_of(points, 1) == pytest.approx(0.25, rel=0.05) == spacing_of(points[::4], 0.25)
    assert [grid_for([spacing]) for spacing in (0.002, 0.25, 1.6)] == [0.008, 0.4, 1.0]
