"""A padded batch gives what its clouds give one by one, whatever the padding holds."""

from functools import partial

import pytest
import torch
from ops.cases import padded

from pointweave import ops

pytestmark = pytest.mark.usefixtures("each_backend")
any_padding = pytest.mark.parametrize("fill", [0.0, torch.nan])


@any_padding
@pytest.mark.parametrize("sizes", [[200, 0, 1, 77, 150], [4200, 30, 1000]])
def test_sampling(sizes, fill):
    points, lengths = padded(sizes, fill=fill)
    points[-1, 10:20] = points[-1, 0]
    wanted = torch.full((len(sizes), 150), -1)
    for cloud, size in enumerate(sizes):
        if size:
            wanted[cloud, :size] = ops.farthest_point_sample(points[None, cloud, :size], min(size, 150))[0]
    assert torch.equal(ops.farthest_point_sample(points, 150, lengths=lengths), wanted)


@any_padding
@pytest.mark.parametrize(
    ("sizes", "queries"),
    [([300, 0, 3, 77, 20], [50, 9, 140, 0, 1]), ([8200, 3, 0], [40, 520, 5])],
    ids=["scan", "tree"],
)
@pytest.mark.parametrize(("search", "width"), [(ops.knn, 3), (ops.knn, 7), (partial(ops.ball_query, radius=0.6), 3)])
def test_search(search, width, sizes, queries, fill):
    support, lengths = padded(sizes, width, fill)
    query, query_lengths = padded(queries, width, fill)
    wanted = torch.full((*query.shape[:2], 5), -1)
    for cloud, (size, count) in enumerate(zip(sizes, queries, strict=True)):
        if size and count:
            [alone] = search(query[None, cloud, :count], support[None, cloud, :size], k=5)
            wanted[cloud, :count, : alone.shape[1]] = alone
    assert torch.equal(search(query, support, k=5, lengths=lengths, query_lengths=query_lengths), wanted)


@any_padding
def test_interpolation_and_its_gradient(fill):
    sizes, counts = [20, 2, 0, 9], [30, 40, 5, 0]
    coarse, lengths = padded(sizes, fill=fill)
    fine, fine_lengths = padded(counts, fill=fill)
    features = padded(sizes, 5, fill)[0].requires_grad_()
    found = ops.interpolate(features, coarse, fine, lengths=lengths, fine_lengths=fine_lengths)
    wanted = torch.zeros(4, 40, 5)
    for cloud in 0, 1:
        own, rows = (None, cloud, slice(sizes[cloud])), (None, cloud, slice(counts[cloud]))
        wanted[rows] = ops.interpolate(features[own], coarse[own], fine[rows])
    torch.testing.assert_close(found, wanted)
    grad = torch.randn_like(wanted)
    torch.testing.assert_close(*(torch.autograd.grad(out, features, grad) for out in (found, wanted)))


@pytest.mark.parametrize("lengths", [[10], [[10, 10]], [1.0, 2.0], [10, 11], [-1, 3]])
def test_bad_lengths_are_refused(lengths):
    points, lengths = torch.randn(2, 10, 3), torch.tensor(lengths)
    for call in (
        partial(ops.farthest_point_sample, points, 3, lengths=lengths),
        partial(ops.grid_subsample, points, 1, lengths=lengths),
        partial(ops.knn, points, points, 3, lengths=lengths),
        partial(ops.knn, points, points, 3, query_lengths=lengths),
        partial(ops.ball_query, points, points, 1, 3, lengths=lengths),
        partial(ops.ball_query, points, points, 1, 3, query_lengths=lengths),
    ):
        with pytest.raises(ValueError, match="lengths"):
            call()
