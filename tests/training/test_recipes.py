"""What the settings of a recipe do."""

import contextlib
import shutil
import tomllib
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave.config import Recipe
from pointweave.config.named import named_recipes, read_recipe
from pointweave.evaluation.calibration import fit_temperature
from pointweave.models.checkpoint import read_checkpoint
from pointweave.sampling.augmentation import augment, mix
from pointweave.training import cost
from pointweave.training.job import TrainingJob
from pointweave.training.learner import Learner
from pointweave.training.messages import seconds_per_point
from pointweave.training.muon import Muon
from pointweave.training.objects import batches
from pointweave.training.processes import Processes
from pointweave.training.run import Run
from pointweave.training.schedule import points_at, rate_factor

QUICK = {"task": "classification", "model": "dgcnn", "points": 32, "epochs": 2}


def planned(shapes, **settings):
    return TrainingJob(shapes, settings).planned(Recipe.of(**settings), Processes(torch.device("cpu")))


def test_named_recipes_are_valid_and_options_override_them():
    assert all(read_recipe(name) for name in named_recipes())
    recipe = read_recipe("TCE-ScanObjectNN", epochs=3)
    assert (recipe.model, recipe.optimizer, recipe.epochs, recipe.stretch) == ("tcenet", "sgd", 3, 1.5)
    assert [recipe.learning_rate * rate_factor(recipe, step, 10) for step in (0, 10)] == pytest.approx([0.1, 0.001])
    with pytest.raises(pw.PointweaveError, match=r"no such recipe.*ct-modelnet40"):
        read_recipe("best")


def test_network_options_are_kept_in_the_model_file_and_checked_first(shapes, tmp_path):
    pw.train(shapes, out=tmp_path, **QUICK | {"model": "ctnet"}, branches="transformer", width=16, height=True)
    assert pw.load(tmp_path).card.options == {"width": 16, "branches": "transformer"}
    with pytest.raises(pw.PointweaveError, match="pooling"):
        pw.train(tmp_path / "nowhere", out=tmp_path / "run", pooling="mean")


def test_points_grow_to_the_full_count_before_the_last_quarter():
    counts = [points_at(4, 1000, epoch / 20) for epoch in range(1, 21)]
    assert counts == sorted(counts)
    assert (counts[0], counts[14], points_at(4, 100, 0), points_at(1, 1000, 0)) == (256, 1000, 100, 1000)


def test_while_points_grow_each_checkpoint_has_its_own_count(shapes, tmp_path, monkeypatch):
    counts, save = [], Run.save_model
    monkeypatch.setattr(
        Run, "save_model", lambda *args: counts.append(args[1].card.preprocessing.points) or save(*args)
    )
    model = pw.train(shapes, out=tmp_path, **QUICK | {"points": 256, "epochs": 3, "growth": 2})
    assert (counts, model.card.preprocessing.points) == ([128, 224, 256], 256)


@pytest.mark.parametrize(("rotation", "ways"), [("up", 4), ("any", 24)])
def test_rotations_are_proper_and_even(rotation, ways):
    axes, still = torch.eye(3).expand(3000, 3, 3), {"rotation": rotation, "stretch": 1, "jitter": 0}
    square, free = (augment(axes, Recipe.of(**still, right_angles=share), False) for share in (1, 0))
    assert len(square.round().unique(dim=0)) == ways
    for turns in square, free:
        torch.testing.assert_close(turns @ turns.mT, axes, atol=1e-3, rtol=0)
        assert (turns.det() > 0).all()
        torch.testing.assert_close(
            turns.mean(0), torch.diag(torch.tensor([0, 0, ways == 4]).float()), atol=0.05, rtol=0
        )


def test_mixing_takes_the_rest_from_the_cloud_before():
    views = torch.cat([torch.randn(3, 10, 3), torch.arange(3.0).view(3, 1, 1).expand(3, 10, 1)], -1)
    assert mix(views, 7)[..., 3].tolist() == [[own] * 7 + [(own - 1) % 3] * 3 for own in range(3)]


def test_muon_steps_as_torchs_own_does():
    ours, theirs = (torch.nn.Parameter(torch.ones(40, 32)) for _ in range(2))
    optimizers = Muon([ours], 0.1, 0.05), torch.optim.Muon([theirs], 0.1, 0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = torch.randn(40, 32)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()


def test_data_that_does_not_fit_gives_the_same_batches(shapes, monkeypatch):
    with planned(shapes, points=64) as plan:
        held = plan.batches().draw(7, 64)
        monkeypatch.setattr(batches, "free_memory", lambda device: 0)
        torch.testing.assert_close(plan.batches().draw(7, 64), held, rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{"task": "classification", "mix": 1, "rotation": "any"}, {"height": True}])
def test_a_step_never_reads_from_the_device(shapes, monkeypatch, settings):
    """Torch's meta device holds no values, so reading one raises. It has no autocast and no fused optimisers."""
    adamw = torch.optim.AdamW
    monkeypatch.setattr(torch, "autocast", lambda *args, **options: contextlib.nullcontext())
    monkeypatch.setattr(torch.optim, "AdamW", lambda *args, fused, **options: adamw(*args, **options))
    monkeypatch.setattr(batches, "seed_device", lambda device, seed: None)
    with planned(shapes, points=16, average=0.1, precision="fp32", **settings) as plan:
        plan = replace(plan, device=torch.device("meta"))
        assert Learner(plan).step(plan.batches().draw(0, 16), 0).is_meta


@pytest.mark.parametrize(
    ("asked", "wanted"),
    [
        ({"task": "classification"}, {"growth": 4, "dropout": 0.1, "estimate_normals": False, "epochs": 200}),
        ({"task": "classification", "init": "modelnet40"}, {"growth": 1, "epochs": 50}),
        ({"task": "classification", "growth": 1, "dropout": 0}, {"growth": 1, "dropout": 0}),
        ({}, {"growth": 1, "dropout": 0.5, "estimate_normals": True, "align": False, "points": 512}),
        ({"estimate_normals": False, "rotation": "any"}, {"estimate_normals": False, "align": True}),
        ({"rotation": "any", "align": False}, {"align": False}),
    ],
)
def test_what_is_left_open_is_fitted_to_the_task(shapes, asked, wanted):
    with planned(shapes, **asked) as plan:
        assert {name: plan.card.recipe[name] for name in wanted} == wanted


def test_a_compiled_network_is_traced_once_and_learns_as_the_plain_one(shapes, monkeypatch):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    losses = []
    for compiled in True, False:
        settings = {"task": "classification", "model": "dgcnn", "points": 32, "batch_size": 5, "precision": "fp32"}
        with planned(shapes, compile=compiled, validation=0, **settings) as plan:
            torch.manual_seed(0)
            learner, drawn = Learner(plan), plan.batches()
            losses.append(torch.stack([learner.step(drawn.draw(step, 32), step) for step in range(3)]))
    torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    assert len(graphs) == 1


def test_a_compiler_that_fails_gives_one_clear_error(shapes, tmp_path, monkeypatch):
    def backend(graph, inputs):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    with pytest.raises(pw.PointweaveError, match=r"(?s)--compile failed.*no C compiler"):
        pw.train(shapes, out=tmp_path, compile=True, **QUICK)


def test_a_time_budget_becomes_epochs_once(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(cost.Timing, "seconds", lambda self, epochs: 1000.0 * epochs)
    settings = QUICK | {"epochs": None, "time": 3500 / 60}
    assert pw.train(shapes, out=tmp_path, **settings).card.recipe["epochs"] == 3
    assert tomllib.loads((tmp_path / "recipe.toml").read_text())["epochs"] == 3
    monkeypatch.delattr(cost, "Timing")
    assert pw.train(shapes, out=tmp_path, resume=True, **settings).card.recipe["epochs"] == 3
    assert read_recipe(tmp_path / "recipe.toml", time=1).epochs is None
    with pytest.raises(pw.PointweaveError, match="not both"):
        read_recipe(None, epochs=1, time=1)


@pytest.mark.parametrize("seconds", [[10], [90, 100], [10, 20, 5000, 5010]])
def test_the_time_left_ignores_an_epoch_that_compiled_or_was_paused(seconds):
    assert seconds_per_point([{"seconds": passed, "points": 5} for passed in seconds]) == 2


def test_calibration_finds_the_true_temperature_and_stays_modest_on_few_answers():
    logits = 3 * torch.randn(4000, 6)
    truth = torch.multinomial((logits / 2).softmax(1), 1)[:, 0]
    assert fit_temperature(logits.softmax(1), truth) == pytest.approx(2, rel=0.08)
    all_right = torch.tensor([[0.6, 0.4, 0.0]] * 8)
    temperature = fit_temperature(all_right, torch.zeros(8, dtype=torch.int64))
    assert (all_right.log() / temperature).softmax(1)[0, 0] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_fine_tuning_keeps_the_features_with_new_classes_and_channels(classifier, shapes, tmp_path, task):
    data = shutil.copytree(shapes, tmp_path / "data", ignore=shutil.ignore_patterns("mug"))
    settings = {"task": task, "points": 32, "epochs": 1, "learning_rate": 1e-9, "height": True}
    before, after = pw.load(classifier), pw.train(data, out=tmp_path / "run", init=classifier, **settings)
    name, weights = next((name, x) for name, x in before.network.named_parameters() if "value" in name)
    torch.testing.assert_close(after.network.get_parameter(name), weights)
    assert after.card.network == "tcenet"
    assert after.classes != before.classes


@pytest.mark.parametrize(("asked", "wanted"), [({}, True), ({"estimate_normals": False, "height": False}, False)])
def test_fine_tuning_keeps_the_inputs_that_the_first_model_learnt_from(shapes, tmp_path, asked, wanted):
    pw.train(shapes, out=tmp_path, **QUICK | {"task": "classification", "estimate_normals": True, "height": True})
    with planned(shapes, task="classification", init=tmp_path, **asked) as plan:
        settings = plan.card.preprocessing
    assert (settings.estimate_normals, settings.height, settings.points) == (wanted, wanted, QUICK["points"])


def test_what_the_first_model_learnt_is_never_scored_after_fine_tuning(classifier, shapes, held, tmp_path):
    model = pw.train(shapes / "test", out=tmp_path, init=classifier, task="classification", points=32, epochs=1)
    assert model.evaluate(shapes / "train")["left_out_as_trained_on"] == 40 - held
    with pytest.raises(pw.PointweaveError, match="--model dgcnn does not fit"):
        pw.train(shapes, out=tmp_path / "run", init=classifier, model="dgcnn")


def test_a_cloud_that_both_models_learnt_counts_once(classifier, shapes, held, tmp_path):
    pw.train(shapes, out=tmp_path, init=classifier, task="classification", points=32, epochs=1)
    assert len(read_checkpoint(tmp_path).trained_on) == len(read_checkpoint(classifier).trained_on) == 40 - held


def test_tensorboard_gets_the_curves(shapes, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    pw.train(shapes, out=tmp_path, tensorboard=True, **QUICK)
    logged = [event.value for event in EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")]
    assert logged == pytest.approx(np.genfromtxt(tmp_path / "metrics.csv", delimiter=",", names=True)["loss"])
