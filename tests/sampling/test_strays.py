import numpy as np
import pytest
import torch

from pointweave.config import Preprocessing
from pointweave.data.shapes import OBJECTS, make_shape
from pointweave.io import Cloud
from pointweave.sampling.preparing import prepare

SETTINGS = Preprocessing(points=512)
SURVEY = np.array([500_000, 5_000_000, 100])


def directions(random, count):
    vectors = random.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


STRAYS = {
    "one": lambda random, count: 3 * directions(random, 1),
    "speckle": lambda random, count: directions(random, count // 100) * random.uniform(1.5, 30, (count // 100, 1)),
    "clump": lambda random, count: 4 * directions(random, 1) + 0.02 * directions(random, 6),
    "repeated": lambda random, count: np.repeat(5 * directions(random, 1), count, 0),
    "placeholder": lambda random, count: np.full((2, 3), 3.4e38),
}


def unit_shape(kind, random, count):
    points = make_shape(kind, random, count).points
    points -= points.mean(0)
    return points / np.linalg.norm(points, axis=1).max()


@pytest.mark.parametrize("count", [120, 4000, 30_000])
@pytest.mark.parametrize("strays", STRAYS)
def test_strays_leave_the_subset_as_it_is_without_them(strays, count):
    random = np.random.default_rng(count)
    for kind in OBJECTS:
        points = unit_shape(kind, random, count)
        clean = prepare(Cloud(points + SURVEY), SETTINGS.changed(keep_strays=True), "")
        dirty = random.permutation(np.r_[points, STRAYS[strays](random, count)]) + SURVEY
        found = prepare(Cloud(dirty), SETTINGS, "")
        assert torch.equal(found.subset, clean.subset), kind
        np.testing.assert_array_equal(dirty[found.rows], (points + SURVEY)[clean.rows])


def test_speckle_close_to_a_dense_scan_is_not_sought_out():
    random = np.random.default_rng(0)
    points = np.r_[unit_shape("chair", random, 80_000), random.uniform(-1.2, 1.2, (800, 3))]
    shares = [(prepare(Cloud(points), SETTINGS.changed(keep_strays=keep), "").rows >= 80_000).mean() for keep in (0, 1)]
    assert shares[0] < 0.04 < 0.15 < shares[1]


@pytest.mark.parametrize(("body", "wire"), [(1000, 15), (4000, 30), (200_000, 60)])
def test_a_sparse_antenna_on_a_dense_body_stays(body, wire):
    random = np.random.default_rng(0)
    antenna = np.linspace([0, 0, 1], [0.3, 0, 3], wire)
    rows = prepare(Cloud(np.r_[directions(random, body), antenna]), SETTINGS, "").rows
    assert (rows >= body).sum() > wire / 3 and rows.max() >= body + wire - 2


def test_two_halves_that_lie_apart_are_one_object():
    halves = directions(np.random.default_rng(0), 2000) + np.outer(np.arange(2000) % 10 == 0, [20, 0, 0])
    assert len(prepare(Cloud(halves), SETTINGS, "").subset) == 2000
