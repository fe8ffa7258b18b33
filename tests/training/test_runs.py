"""Training, and the run folder that it leaves."""

import csv
import shutil

import pytest
import torch

import pointweave as pw
from pointweave.config import Recipe
from pointweave.data import folders
from pointweave.tasks import metrics
from pointweave.training.job import TrainingJob
from pointweave.training.learner import Learner
from pointweave.training.objects.batches import Batches
from pointweave.training.objects.plan import ObjectPlan
from pointweave.training.processes import Processes

QUICK = {"task": "classification", "model": "dgcnn", "points": 32, "epochs": 2}


def test_both_networks_learn(classifier, segmenter, shapes):
    assert pw.load(classifier).evaluate(shapes)["accuracy"] > 0.75
    assert pw.load(segmenter).evaluate(shapes)["instance_miou"] > 0.7


def test_the_checkpoint_is_the_last_of_the_best_on_validation(classifier):
    with (classifier / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    best = max(reversed(rows), key=lambda row: float(row["val_accuracy"]) + float(row["val_mean_class_accuracy"]))
    assert [int(row["epoch"]) for row in rows] == list(range(1, 31))
    assert pw.load(classifier).card.scores["epoch"] == int(best["epoch"])


def test_a_runs_recipe_repeats_it_to_the_byte_and_leaves_the_callers_seed_alone(shapes, tmp_path):
    state = torch.get_rng_state()
    pw.train(shapes, out=tmp_path / "a", seed=5, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)
    pw.train(shapes, out=tmp_path / "b", recipe=tmp_path / "a/recipe.toml")
    pw.train(shapes, out=tmp_path / "c", recipe=tmp_path / "a/recipe.toml", seed=6)
    a, b, c = ((tmp_path / run / "model.safetensors").read_bytes() for run in "abc")
    assert a == b != c


def test_two_precisions_in_one_process(shapes, tmp_path):
    for precision in "bf16", "fp32":
        model = pw.train(shapes, out=tmp_path / precision, precision=precision, **QUICK)
        assert model.card.recipe["precision"] == precision


def test_a_run_is_only_replaced_when_asked(shapes, tmp_path):
    pw.train(shapes, out=tmp_path, **QUICK)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(pw.PointweaveError, match="already holds a run"):
        pw.train(shapes, out=tmp_path, seed=1, **QUICK)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert pw.train(shapes, out=tmp_path, seed=1, overwrite=True, **QUICK).card.recipe["seed"] == 1


def test_a_run_that_fails_early_neither_blocks_the_folder_nor_harms_the_old_run(shapes, tmp_path):
    with pytest.raises(pw.PointweaveError, match="diverged"):
        pw.train(shapes, out=tmp_path, learning_rate=1e30, **QUICK)
    pw.train(shapes, out=tmp_path, **QUICK)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(pw.PointweaveError, match="diverged"):
        pw.train(shapes, out=tmp_path, learning_rate=1e30, overwrite=True, **QUICK)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_nan_loss_never_replaces_a_good_checkpoint(shapes, tmp_path, monkeypatch):
    real = Batches.draw

    def spoilt(self, step, points):
        batch = real(self, step, points)
        return batch._replace(clouds=batch.clouds / (step < 3))

    monkeypatch.setattr(Batches, "draw", spoilt)
    with pytest.raises(pw.PointweaveError, match="diverged in epoch 2"):
        pw.train(shapes, out=tmp_path, **QUICK)
    assert all(values.isfinite().all() for values in pw.load(tmp_path).network.state_dict().values())


def test_a_second_run_parses_only_the_files_that_changed(shapes, tmp_path, monkeypatch):
    data, parsed = shutil.copytree(shapes, tmp_path / "data"), []
    pw.train(data, out=tmp_path / "a", **QUICK)
    monkeypatch.setattr(folders, "read", lambda path, label: parsed.append(path) or pw.read(path))
    changed = shutil.copyfile(data / "test/mug/mug_000.ply", data / "train/mug/mug_001.ply")
    pw.train(data, out=tmp_path / "b", **QUICK)
    assert parsed == [changed]


def test_a_val_folder_is_used_less_its_copies_of_training_clouds(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "test").rename(data / "Validation")
    shutil.copyfile(data / "train/mug/mug_005.ply", data / "Validation/mug/copy.ply")
    assert pw.train(data, out=tmp_path / "run", **QUICK).card.scores["validation"]["count"] == 15


def test_with_nothing_to_validate_on_the_last_epoch_is_kept(shapes, tmp_path):
    assert pw.train(shapes, out=tmp_path, validation=0, **QUICK).card.scores == {"epoch": 2, "validation": {}}


def test_an_unknown_setting_is_named(shapes):
    with pytest.raises(pw.PointweaveError, match="no setting called 'epoch'"):
        pw.train(shapes, epoch=3)


def test_an_fp16_overflow_in_one_of_muons_matrices_harms_no_weight(shapes):
    recipe = Recipe.of(task="classification", precision="fp16", branches="transformer", width=32, points=16)
    with TrainingJob(shapes, {}, progress=False).planned(recipe, Processes(torch.device("cpu"))) as plan:
        learner = Learner(plan)
        learner._scaler = torch.GradScaler("cpu", init_scale=1.0)
        learner._optimizers[1].param_groups[0]["params"][0].register_hook(lambda grad: grad * torch.inf)
        learner.step(plan.batches().draw(0, 16), 0)
    assert all(weight.isfinite().all() for weight in learner.result.parameters())
    assert learner._scaler.get_scale() == 0.5


@pytest.mark.slow
def test_batches_of_two_learn(shapes, tmp_path):
    trained = pw.train(shapes, out=tmp_path, task="classification", points=64, batch_size=2, epochs=8, recipe="fast")
    assert trained.evaluate(shapes)["accuracy"] > 0.75


@pytest.mark.parametrize(("right", "kept"), [([10, 8, 9, 8], 4), ([10, 9, 5, 4], 2)])
def test_an_earlier_epoch_is_kept_only_if_it_is_clearly_better(shapes, tmp_path, monkeypatch, right, kept):
    def validate(*_, **options):
        pairs = [(0, int(number >= right[0])) for number in range(10)]
        right.pop(0)
        tallies = [metrics.tally(*map(torch.tensor, pair), torch.tensor(1.0)) for pair in pairs]
        return metrics.classification_scores(tallies, "ab"), 1.0, [], []

    right = [*right, 0]  # The report validates once more.
    monkeypatch.setattr(ObjectPlan, "validate", validate)
    assert pw.train(shapes, out=tmp_path, **QUICK | {"epochs": 4}).card.scores["epoch"] == kept
