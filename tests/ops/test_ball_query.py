"""The ball query against brute force."""

import pytest
import torch
from ops.cases import CLOUDS

from pointweave import ops

pytestmark = pytest.mark.usefixtures("each_backend")


@pytest.mark.parametrize(("size", "k", "radius"), [(1, 3, 1.0), (131, 200, 1.5), (777, 8, 0.4), (8200, 9, 1.0)])
@pytest.mark.parametrize("kind", CLOUDS)
def test_balls_hold_the_nearest_points_in_reach(kind, size, k, radius):
    support = CLOUDS[kind](size)[:1]
    query = torch.cat([support[:, :400], support[:, :120] + 0.3], 1)
    found = ops.ball_query(query, support, radius, k)[0]
    distances = torch.cdist(query[0].double(), support[0].double(), compute_mode="donot_use_mm_for_euclid_dist")
    nearest = torch.full((len(found), k), torch.inf, dtype=torch.float64)
    nearest[:, :size] = distances.topk(min(k, size), largest=False).values
    assert torch.equal(found >= 0, nearest <= radius)
    torch.testing.assert_close(
        distances.gather(1, found.clamp_min(0))[found >= 0], nearest[found >= 0], rtol=1e-5, atol=0
    )
    ordered = found.sort().values
    assert ((ordered.diff() > 0) | (ordered[:, 1:] == -1)).all()


def test_a_ball_by_hand():
    line = torch.tensor([[[x, 0.0, 0] for x in (2, 0.5, 3, -1)]])
    query = torch.tensor([[[0.0, 0, 0], [9, 0, 0]]])
    assert ops.ball_query(query, line, 2, 5).tolist() == [[[1, 3, 0, -1, -1], [-1] * 5]]


@pytest.mark.parametrize("size", [100, 8200])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_points_that_are_not_finite_are_in_no_ball(bad, size):
    points = torch.randn(1, size, 3)
    far = points.clone()
    points[0, ::3, 1], far[0, ::3, 1] = bad, 1000
    found, wanted = (ops.ball_query(x[:, :520], x, 0.5, 5) for x in (points, far))
    wanted[0, ::3] = -1
    assert torch.equal(found, wanted)


@pytest.mark.parametrize(("width", "radius", "k"), [(4, 1, 3), (3, 0, 3), (3, -1, 3), (3, torch.nan, 3), (3, 1, 0)])
def test_bad_arguments_are_refused(width, radius, k):
    points = torch.randn(2, 10, width)
    with pytest.raises(ValueError, match="need"):
        ops.ball_query(points, points, radius, k)
