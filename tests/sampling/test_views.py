"""Even views, in training and in prediction."""

import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave.config import Preprocessing, Resolved
from pointweave.sampling.imitation import draw_views
from pointweave.sampling.views import cut_views

EVEN, RANDOM = (Preprocessing.of(points=64, even=even) for even in (True, False))
QUICK = {"model": "dgcnn", "points": 32, "epochs": 1, "validation": 0}
RECIPE = Resolved.of(epochs=1, batch_size=2, precision="fp32", dropout=0, growth=1, stretch=1, thinning=1)


def in_training(subset, settings):
    return draw_views(subset[None], torch.tensor([len(subset)]), settings.points, RECIPE, settings).views


@pytest.mark.parametrize("views_of", [cut_views, in_training])
def test_an_even_view_has_no_clumps(views_of):
    square = torch.rand(1000, 3) * torch.tensor([1, 1, 0])
    even, random = (torch.pdist(views_of(square, settings)[0]).min() for settings in (EVEN, RANDOM))
    assert random < 0.03 < 0.08 < even


@pytest.mark.parametrize("views_of", [cut_views, in_training])
@pytest.mark.parametrize(("radius", "reach"), [(None, 1), (2.0, 0.6)])
def test_an_even_view_lies_as_if_its_cloud_were_even(views_of, radius, reach):
    shares = torch.cat([torch.linspace(0, 1, 64), torch.linspace(0, 0.001, 128)])
    rod = (shares - shares.mean())[:, None] * torch.tensor([1.2, 0, 0])
    [view] = views_of(rod, EVEN.changed(radius=radius))
    assert [view.min(), view.max()] == pytest.approx([-reach, reach], abs=0.01)


@pytest.mark.parametrize("views_of", [cut_views, in_training])
@pytest.mark.parametrize("size", [1, 5, 40, 64])
def test_a_short_subset_is_shown_whole_and_then_repeated_evenly(views_of, size):
    [view] = views_of(torch.randn(size, 4), EVEN)
    counts = view.unique(dim=0, return_counts=True)[1]
    assert len(view[:size].unique(dim=0)) == size
    assert (counts.sum(), counts.max()) == (64, -(-64 // size))


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    pw.train(shapes, out=(out := tmp_path_factory.mktemp("even")), task="classification", even=True, **QUICK)
    return out


def test_only_a_classifier_has_even_views_or_inherits_them(run, shapes, tmp_path):
    for task in "classification", "segmentation":
        tuned = pw.train(shapes, out=tmp_path / task, init=run, task=task, **QUICK)
        assert tuned.card.preprocessing.even == (task == "classification")
    with pytest.raises(pw.PointweaveError, match="--even is not for segmentation"):
        pw.train(shapes, out=tmp_path / "refused", even=True)


@pytest.mark.parametrize("task", ["classification", "segmentation"])
@pytest.mark.parametrize("scanned", [False, True])
def test_a_classifier_for_scans_has_even_views_by_default(shapes, tmp_path, task, scanned):
    model = pw.train(shapes, out=tmp_path / "run", task=task, scanned=scanned, **QUICK)
    assert model.card.preprocessing.even == (scanned and task == "classification")


def test_even_views_give_a_clouds_features_but_not_each_points(run, shapes):
    even, random = pw.load(run), pw.load(run)
    random.card = even.card.changed(preprocessing=even.card.preprocessing.changed(even=False))
    found, wanted = (model.embed(shapes / "test/mug/mug_000.ply") for model in (even, random))
    np.testing.assert_allclose(found.points, wanted.points, atol=1e-3)
    assert not np.allclose(found.shape, wanted.shape, atol=1e-3)
