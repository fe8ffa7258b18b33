import json
from pathlib import Path

import pytest

import pointweave as pw
from pointweave.comparison.significance import chance_of_lead
from pointweave.models.checkpoint import read_checkpoint
from pointweave.training.learner import Learner

SMALL = 'branches = "transformer"\nwidth = 32\npoints = 32\nbatch_size = 8\n'


def test_recipes_are_scored_on_every_cloud_once_and_a_real_lead_is_named(command, shapes, monkeypatch):
    Path("good.toml").write_text(f"{SMALL}epochs = 25")
    Path("frozen.toml").write_text(f"{SMALL}epochs = 1\nlearning_rate = 1e-9")
    arguments = "compare", shapes, "--recipes", "frozen.toml,good.toml", "--folds", 2, "--task", "classification"
    frozen, good = json.loads(command(*arguments, "--json")[1])
    assert [(one["model"], one["count"]) for one in (frozen, good)] == [("frozen.toml", 40), ("good.toml", 40)]
    assert frozen["accuracy_interval"][1] < good["accuracy_interval"][0] < good["accuracy"]
    assert (frozen["better_than"], good["better_than"]) == ([], ["frozen.toml"])
    monkeypatch.delattr(Learner, "step")  # So it must go on from what it has.
    assert "good.toml is better than frozen.toml." in command(*arguments)[1]


def test_networks_segment_with_few_examples(shapes, tmp_path):
    settings = {"folds": 2, "per_class": 2, "points": 32, "epochs": 1, "out": tmp_path}
    results = pw.compare(shapes / "train", models="pointnet2,dgcnn", **settings)
    assert [(one["model"], one["count"], "instance_miou" in one) for one in results] == [
        ("pointnet2", 40, True),
        ("dgcnn", 40, True),
    ]
    assert len(read_checkpoint(tmp_path / "dgcnn/fold-2").trained_on) == 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "say what"),
        ({"models": "ctnet,nonet"}, "unknown model"),
        ({"models": "pct,pct"}, "twice"),
        ({"models": "pct", "folds": 41}, "41 folds"),
    ],
)
def test_a_mistake_is_found_before_any_training(shapes, tmp_path, options, cause):
    with pytest.raises(pw.PointweaveError, match=cause):
        pw.compare(shapes, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("wins", "losses", "chance"), [(0, 0, 1), (6, 0, 2 / 64), (8, 2, 112 / 1024)])
def test_the_chance_of_a_lead_is_mcnemars_for_right_and_wrong(wins, losses, chance):
    first, second = [1] * (wins + 20) + [0] * losses, [0] * wins + [1] * (20 + losses)
    assert chance_of_lead(first, second) == pytest.approx(chance, abs=0.006)
