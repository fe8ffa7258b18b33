"""Grid subsampling against a dictionary of voxels."""

import math
from collections import defaultdict

import pytest
import torch
from ops.cases import CLOUDS, padded

from pointweave import ops
from pointweave.ops import reference

pytestmark = pytest.mark.usefixtures("each_backend")


def assert_right_voxels(points, size, tolerance):
    voxels = ops.grid_subsample(points, size)
    assert voxels.points.dtype == points.dtype and voxels.points.shape[1] == voxels.lengths.max()
    for cloud, means, length, counts, indices in zip(points, *voxels, strict=True):
        members = defaultdict(list)
        for row, point in enumerate(cloud.tolist()):
            members[tuple(math.floor(x / size) for x in point)].append(row)
        groups = [members[cell] for cell in sorted(members)]
        assert [(indices == voxel).nonzero()[:, 0].tolist() for voxel in range(length)] == groups
        assert counts[:length].tolist() == [len(rows) for rows in groups]
        wanted = torch.stack([cloud[rows].double().mean(0) for rows in groups]).to(points.dtype)
        torch.testing.assert_close(means[:length], wanted, rtol=tolerance, atol=1e-8)
        assert not means[length:].any() and not counts[length:].any()


@pytest.mark.parametrize(("count", "size"), [(1, 1.0), (300, 0.1), (300, 2.0)])
@pytest.mark.parametrize("kind", CLOUDS)
def test_voxels_are_those_of_brute_force(kind, count, size):
    assert_right_voxels(CLOUDS[kind](count), size, 2e-7)


@pytest.mark.parametrize("stray", [False, True])
def test_survey_coordinates_keep_their_digits(stray):
    points = torch.randn(1, 400, 3, dtype=torch.float64) / 50 + torch.tensor([512_345, 5_412_345, 812])
    if stray:  # The box then has more voxels than an integer can count.
        points[0, 7] = 0
    assert_right_voxels(points, 0.01, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_any_order_gives_the_bits_of_the_reference(dtype):
    points, order = torch.randn(2, 5000, 3, dtype=dtype), torch.randperm(5000)
    found, wanted = ops.grid_subsample(points[:, order], 0.3), reference.grid_subsample(points, 0.3)
    assert torch.equal(found.points, wanted.points[:, : found.points.shape[1]])
    assert torch.equal(found.indices, wanted.indices[:, order])


def test_padding_and_points_that_are_not_finite_have_no_voxel():
    points, lengths = padded([50, 20, 0], fill=0.1)
    points[0, :2, 1] = torch.tensor([torch.nan, torch.inf])
    voxels = ops.grid_subsample(points, 1, lengths=lengths)
    for cloud, rows in enumerate([slice(2, 50), slice(20)]):
        alone = ops.grid_subsample(points[None, cloud, rows], 1)
        assert torch.equal(voxels.points[cloud, : voxels.lengths[cloud]], alone.points[0])
        assert torch.equal(voxels.indices[cloud, rows], alone.indices[0])
    assert (voxels.indices == -1).sum(1).tolist() == [2, 30, 50]
    assert ops.grid_subsample(points[2:], 1, lengths=lengths[2:]).points.shape == (1, 0, 3)


@pytest.mark.parametrize(
    ("reduce", "wanted", "grad"),
    [
        ("mean", [5, -2], [0.5, 1, 0.5, 0]),
        ("sum", [5, -4], [1, 1, 1, 0]),
        ("max", [5, -1], [1, 1, 0, 0]),
        ("min", [5, -3], [0, 1, 1, 0]),
    ],
)
def test_pooling_by_hand(reduce, wanted, grad):
    voxels = ops.grid_subsample(torch.tensor([[[x, 0, 0] for x in (0.2, -0.2, 0.7, torch.nan)]]), 1)
    features = torch.tensor([[[-1], [5], [-3], [torch.nan]]], requires_grad=True)
    pooled = ops.pool_voxels(features, voxels, reduce)
    assert pooled.flatten().tolist() == wanted
    assert torch.autograd.grad(pooled.sum(), features)[0].flatten().tolist() == grad


def test_bad_arguments_are_refused():
    points = torch.randn(2, 10, 3)
    for bad, size in (points[0], 1), (points[..., :2], 1), (points[:, :0], 1), (points, 0), (points, torch.nan):
        with pytest.raises(ValueError, match="need points"):
            ops.grid_subsample(bad, size)
    voxels = ops.grid_subsample(points, 1)
    with pytest.raises(ValueError, match="does not fit"):
        ops.pool_voxels(points[:, :9], voxels)
    with pytest.raises(ValueError, match="choose mean"):
        ops.pool_voxels(points, voxels, "median")
