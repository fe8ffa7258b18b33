"""Fine-tuning: what a run inherits from the model that it starts from."""

import shutil

import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave.io import write
from pointweave.models.checkpoint import read_checkpoint
from pointweave.training.objects.batches import Batches

QUICK = {"task": "classification", "epochs": 1, "precision": "fp32"}
OWN = {"up": "-y", "keep_scale": True, "rotation": "any", "align": False, "features": "intensity", "points": 32}


@pytest.fixture(scope="module")
def data(shapes, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for file in shapes.glob("train/*/*.ply"):
        write(folder / file.parent.name / file.name, pw.Cloud(pw.read(file).points, intensity=random.random(300)))
    return folder


@pytest.fixture(scope="module")
def first(data, tmp_path_factory):
    pw.train(data, out=(run := tmp_path_factory.mktemp("first")), branches="transformer", width=32, **QUICK, **OWN)
    return run


def test_what_belongs_to_the_model_is_inherited_and_printed(command, data, first):
    _, _, err = command("train", data, "--init", first, "--epochs", 1, "--out", "run")
    assert "Inherited: --up -y --rotation any --keep-scale --features intensity" in err
    assert pw.load("run").card.preprocessing == pw.load(first).card.preprocessing


def test_options_override_it_and_missing_features_and_classes_are_named(command, shapes, first):
    data = shutil.copytree(shapes / "train", "data", ignore=shutil.ignore_patterns("lamp"))
    options = "--up", "z", "--no-keep-scale", "--task", "classification", "--epochs", 1, "--out", "run"
    _, _, err = command("train", data, "--init", first, *options)
    assert "Not inherited: --up -y --keep-scale --features intensity" in err and "will not know lamp" in err


@pytest.mark.parametrize("changes", [{}, {"seed": 5}, {"up": "z", "validation": 0.3}])
def test_on_the_same_files_the_same_clouds_validate(data, first, tmp_path, changes):
    model = pw.train(data, out=tmp_path, init=first, **QUICK, **changes)
    before, after = read_checkpoint(first).validated_on, read_checkpoint(tmp_path).validated_on
    np.testing.assert_allclose(after[:, -1], before[:, -1], atol=1e-5)  # Their sizes, which no up axis changes.
    assert model.evaluate(data)["count"] == len(before) >= 5


def test_the_first_runs_batches_are_not_repeated(data, first, tmp_path, monkeypatch):
    drawn, draw = [], Batches.draw
    monkeypatch.setattr(Batches, "draw", lambda *arguments: drawn.append(draw(*arguments)) or drawn[-1])
    pw.train(data, out=tmp_path / "a", branches="transformer", width=32, **QUICK, **OWN)
    pw.train(data, out=tmp_path / "b", init=first, **QUICK)
    assert not torch.equal(drawn[0].targets, drawn[len(drawn) // 2].targets)


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_the_neighbours_may_change_and_the_weights_carry_over(shapes, classifier, tmp_path, task):
    settings = QUICK | {"task": task, "neighbours": 3, "learning_rate": 1e-9}
    before, after = pw.load(classifier), pw.train(shapes, out=tmp_path, init=classifier, **settings)
    name, weights = next((name, x) for name, x in before.network.named_parameters() if "value" in name)
    torch.testing.assert_close(after.network.get_parameter(name), weights)
    assert after.card.options["neighbours"] == 3 != before.card.options.get("neighbours")
