"""Telling clouds that are unlike all that a classifier has learnt."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pointweave as pw
from pointweave.config import Preprocessing
from pointweave.data.shapes import make_shape
from pointweave.models.familiarity import Gaussians, upper_bound
from pointweave.sampling.descriptors import describe

KNOWN = ["chair", "mug", "table"]
QUICK = {"model": "pointnet", "points": 512, "growth": 1, "epochs": 1, "optimizer": "adamw", "progress": False}


def made(kind, count, seed):
    random = np.random.default_rng(seed)
    return [make_shape(kind, random, 600).points for _ in range(count)]


def noise(count):
    random = np.random.default_rng(0)
    return [*random.random((count, 600, 3)), *random.normal(size=(count, 600, 3)).cumsum(1)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    clouds = [cloud for kind in KNOWN for cloud in made(kind, 30, 0)]
    pw.train(
        pw.dataset(clouds, np.repeat(KNOWN, 30)), out=(out := tmp_path_factory.mktemp("run")), validation=0.25, **QUICK
    )
    return out


def test_other_objects_and_noise_are_flagged_and_few_of_the_known(run):
    model = pw.load(run)

    def flagged(clouds):
        return np.mean([result.unfamiliar for result in model.predict(clouds)])

    known = [cloud for kind in KNOWN for cloud in made(kind, 15, 1)]
    assert flagged(known) < 0.2
    assert flagged([cloud[:150] for cloud in known]) < 0.3
    assert flagged(made("airplane", 5, 1) + made("lamp", 5, 1) + noise(5)) == 1


def test_it_is_in_every_kind_of_answer(command, run):
    np.save("noise.npy", noise(1)[0])
    record = json.loads(command("predict", run, "noise.npy", "--json", "--table", "all.csv", "--report", "all.html")[1])
    assert (record["unfamiliar"], record["label"] in KNOWN) == (True, True)
    assert [row["unfamiliar"] for row in csv.DictReader(Path("all.csv").read_text().splitlines())] == ["true"]
    assert "Unfamiliar" in Path("all.html").read_text()
    assert "but unfamiliar" in command("predict", run, "noise.npy")[1]


def test_a_model_with_no_validation_has_no_threshold(command):
    model = pw.train(pw.dataset(noise(2), list("aabb")), out="run", validation=0, **QUICK)
    assert model.predict(noise(1)[0]).unfamiliar is None
    assert "has a threshold" in command("export", "run", "model.onnx", "--unfamiliar")[2]


@pytest.mark.slow
def test_the_onnx_file_says_it_on_request(run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, clouds = pw.load(run), np.stack(made("mug", 3, 1) + noise(1))
    model.export(path := tmp_path / "model.onnx", unfamiliar=True)
    [flags] = onnxruntime.InferenceSession(path).run(["unfamiliar"], {"points": clouds})
    assert flags.tolist() == [result.unfamiliar for result in model.predict(list(clouds))]
    assert set(flags.tolist()) == {False, True}


@pytest.mark.parametrize("count", [8, 20, 200])
def test_the_threshold_flags_about_one_in_twenty(count):
    random = np.random.default_rng(0)
    bounds = np.array([upper_bound(random.exponential(size=count)) for _ in range(500)])
    assert np.exp(-bounds).mean() == pytest.approx(0.05, abs=0.025)


def test_costs_are_those_of_a_normal_distribution():
    rows = torch.randn(4000, 1, 3) @ torch.tensor([[2.0, 0, 0], [1, 1, 0], [0, 1, 3]])
    scale, probes = torch.tensor([2.0, 1, 3]), torch.randn(5, 3)
    covariance = rows[:, 0].T.cov()
    covariance += 0.03 * (covariance.diagonal() / scale**2).mean() * torch.diag(scale**2)
    wanted = -2 * torch.distributions.MultivariateNormal(rows.mean((0, 1)), covariance).log_prob(probes)
    found = Gaussians.fit([rows], scale).nearest(probes)[1] + 3 * np.log(2 * np.pi)
    torch.testing.assert_close(found, wanted, rtol=1e-2, atol=1e-2)


def test_descriptors_do_not_change_with_heading_and_are_finite_for_any_cloud():
    views = (
        F.normalize(torch.randn(4, 512, 3), dim=-1)
        * torch.tensor([[1, 0.5, 0.2], [1, 1, 0], [0, 0, 1], [0, 0, 0]])[:, None]
    )
    turn = torch.tensor([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
    one, other = (
        describe(x, torch.full((4,), 512), torch.ones(4), Preprocessing.of(points=8)) for x in (views, views @ turn)
    )
    assert one.isfinite().all()
    torch.testing.assert_close(one, other, rtol=0, atol=0.02)
