"""Sampling and neighbour search against their references."""

import pytest
import torch
from ops.cases import CLOUDS, assert_nearest

from pointweave import ops
from pointweave.ops import reference


@pytest.mark.parametrize(("size", "count"), [(1, 1), (5, 5), (131, 131), (777, 300), (5003, 400)])
@pytest.mark.parametrize("kind", CLOUDS)
def test_sampling_equals_reference(kind, size, count):
    points = CLOUDS[kind](size)
    picks = ops.farthest_point_sample(points, count)
    assert torch.equal(picks, reference.farthest_point_sample(points, count))
    assert len(picks[0].unique()) == count


def test_sampling_by_hand():
    line = torch.tensor([[[x, 0.0, 0] for x in (1, 0, 10, 4, 6)]])
    assert ops.farthest_point_sample(line, 5).tolist() == [[2, 1, 3, 4, 0]]


@pytest.mark.parametrize(("size", "k"), [(1, 3), (19, 20), (131, 1), (777, 8), (777, 40), (500, 300), (9001, 20)])
@pytest.mark.parametrize("kind", CLOUDS)
def test_neighbours_in_space_are_the_nearest(kind, size, k):
    support = CLOUDS[kind](size)
    assert_nearest(torch.cat([support[:, :400], support[:, :200] + 0.3], 1), support, k, 0)


@pytest.mark.parametrize(("size", "width", "k"), [(1, 1, 1), (19, 6, 20), (333, 37, 20), (1024, 64, 20), (200, 600, 3)])
def test_neighbours_in_feature_space_are_the_nearest(size, width, k):
    support = torch.randn(2, size, width) + 100
    support[:, size // 2 :] = support[:, : size - size // 2].clone()
    assert_nearest(support[:, :300], support, k, 1e-5 * width)


@pytest.mark.parametrize("width", [3, 64])
def test_search_equals_reference_and_ignores_autocast(width):
    x = torch.randn(2, 300, width)
    with torch.autocast("cpu"):
        found, wanted = ops.knn(x, x, 20), reference.knn(x, x, 20)
    assert (found == wanted).float().mean() > 0.999


@pytest.mark.parametrize("size", [100, 9001])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_points_that_are_not_finite_still_give_valid_indices(bad, size):
    points = torch.randn(2, size, 3)
    points[0, ::3, 1] = points[1] = bad
    features = points[:, :100].repeat(1, 1, 4)
    for indices in ops.knn(points[:, :600], points, 20), ops.knn(features, features, 20):
        assert indices.min() >= 0
        assert indices.max() < size
    assert all(len(picks.unique()) == size // 2 for picks in ops.farthest_point_sample(points, size // 2))


def test_bad_arguments_are_refused():
    points = torch.randn(2, 10, 3)
    with pytest.raises(ValueError, match="cannot sample 11"):
        ops.farthest_point_sample(points, 11)
    with pytest.raises(ValueError, match="need"):
        ops.knn(points, points[:1], 3)
    with pytest.raises(ValueError, match="need"):
        ops.knn(points, points[:, :0], 3)
