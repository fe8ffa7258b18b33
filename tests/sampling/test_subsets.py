"""The subset of a cloud that has many more points than it keeps."""

import numpy as np
import pytest
import torch

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.data.shapes import make_shape
from pointweave.sampling.subsets import draw_subset, subset_size

SETTINGS = Preprocessing(points=512, keep_strays=True)


def shape(name, size=60_000):
    return torch.from_numpy(make_shape(name, np.random.default_rng(0), size).points).double()


def widest_gap(points, rows):
    return (points - points[rows][ops.knn(points[None], points[rows][None], 1)[0, :, 0]]).norm(dim=1).max()


@pytest.mark.parametrize("name", ["mug", pytest.param("table", marks=pytest.mark.slow)])
def test_it_covers_an_uneven_scan_almost_as_farthest_points_of_all_would(name):
    points = shape(name, 200_000)
    points = points[(points[:, 0] > points[:, 0].quantile(0.8)) | (torch.rand(len(points)) < 0.05)]
    rows = draw_subset(points, SETTINGS).rows
    exact = ops.farthest_point_sample(points[None].float(), subset_size(SETTINGS))[0]
    assert len(rows.unique()) == len(exact)
    assert widest_gap(points, rows) < 2 * widest_gap(points, exact)


@pytest.mark.parametrize("extent", [(1, 0, 0), (1, 0.01, 0.01), (1, 1, 0), (1, 1, 1)])
def test_lines_planes_and_volumes_fill_it(extent):
    points = torch.rand(50_000, 3, dtype=torch.float64) * torch.tensor(extent)
    assert len(draw_subset(points, SETTINGS).rows) == subset_size(SETTINGS)


def test_order_unit_and_origin_do_not_change_it():
    points = shape("mug")
    moved = points[torch.randperm(len(points))] * 25.4 + torch.tensor([5e5, 5e6, 100])
    torch.testing.assert_close(draw_subset(moved, SETTINGS).subset, draw_subset(points, SETTINGS).subset)
