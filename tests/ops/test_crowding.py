"""Giving way to other programs."""

from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave import ops
from pointweave.data.shapes import write_shapes
from pointweave.inference import predictor
from pointweave.ops.cpu import crowding, threads

pytestmark = pytest.mark.skipif(threads._crowding is None, reason="only on Linux")


@pytest.fixture
def two_threads():
    count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(count)


def leave_free(monkeypatch, *counts):
    monkeypatch.setattr(threads, "_crowding", SimpleNamespace(free_cores=cycle(counts).__next__))


@pytest.mark.parametrize(("foreign", "free"), [(-0.1, 4), (0.2, 4), (0.5, 3), (1.1, 3), (2, 2), (4, 1)])
def test_cores_that_others_keep_busy_are_not_free(foreign, free, monkeypatch):
    readings = iter([crowding._Reading(-2, 10, 4), crowding._Reading(-1, 10 + foreign, 4)])
    monkeypatch.setattr(crowding, "_read", readings.__next__)
    assert crowding.Crowding().free_cores() == free


def test_torch_gets_its_threads_back(two_threads, monkeypatch):
    leave_free(monkeypatch, 1)
    with pytest.raises(KeyError), ops.giving_way(), ops.giving_way():
        assert torch.get_num_threads() == 1
        raise KeyError
    assert torch.get_num_threads() == 2


def test_training_prediction_and_a_direct_call_give_way(two_threads, monkeypatch, tmp_path):
    leave_free(monkeypatch, 1)
    seen, real = set(), ops.pool_edges
    monkeypatch.setattr(ops, "pool_edges", lambda *args: seen.add(torch.get_num_threads()) or real(*args))
    write_shapes(tmp_path / "data", {"train": 2}, points=64)
    settings = {"task": "classification", "model": "dgcnn", "epochs": 1, "points": 32, "validation": 0}
    model = pw.train(tmp_path / "data", out=tmp_path / "run", **settings)
    model.predict(torch.randn(50, 3))
    model.network(torch.randn(1, 50, 3))
    assert seen == {1}


@pytest.mark.parametrize("run", ["classifier", "segmenter"])
def test_views_shared_among_threads_get_the_answers_that_they_get_alone(run, shapes, two_threads, monkeypatch, request):
    leave_free(monkeypatch, 2)
    model, files = pw.load(request.getfixturevalue(run)), sorted(shapes.glob("test/*/*.ply"))
    wanted = [model.predict(file).confidence for file in files]
    monkeypatch.setattr(predictor, "_SHARE_POINTS", 256)
    np.testing.assert_allclose([one.confidence for one in model.predict(files)], wanted, atol=0.01)
    assert torch.get_num_threads() == 2


def test_a_kernel_gives_the_same_bytes_on_fewer_threads(two_threads, monkeypatch):
    x = torch.randn(50_000, 16)
    leave_free(monkeypatch, 1, 2)
    assert torch.equal(ops.moments(x).variance, ops.moments(x).variance)
