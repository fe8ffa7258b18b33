"""Training on the GPU."""

from dataclasses import replace

import pytest
import torch

import pointweave as pw
from pointweave.config import Recipe
from pointweave.data.shapes import write_shapes
from pointweave.ops import search
from pointweave.training.job import TrainingJob
from pointweave.training.learner import Learner
from pointweave.training.processes import Processes

TASKS = "classification", "segmentation"
SMALL = {"points": 64, "batch_size": 8, "width": 64, "neighbours": 8}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    write_shapes(folder / "shapes", {"train": 8, "test": 3}, points=128)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POINTWEAVE_CACHE", str(folder / "cache"))
        yield folder / "shapes"


@pytest.mark.parametrize(("task", "precision"), [("classification", "bf16"), ("segmentation", "fp16")])
def test_a_step_never_waits_for_the_gpu(task, precision, backend, data, device, monkeypatch):
    monkeypatch.setattr(search, "samples_on_host", lambda points: False)  # That is the one wait which is meant.
    recipe = Recipe.of(task=task, precision=precision, **SMALL)
    with TrainingJob(data, {}, progress=False).planned(recipe, Processes(torch.device(device))) as plan:
        learner, batches = Learner(plan), plan.batches()
        learner.step(batches.draw(0, 64), 0)  # An epoch's first step sends its order to the device.
        watch = torch.cuda.set_sync_debug_mode if device == "cuda" else lambda mode: None
        watch("error")
        try:
            loss = learner.step(batches.draw(1, 64), 1)
        finally:
            watch("default")
    assert loss.isfinite()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only CUDA records steps")
@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_replayed_steps_are_the_plain_ones(optimizer, backend, data, monkeypatch):
    recipe = Recipe.of(task="classification", precision="fp32", optimizer=optimizer, mix=0.5, epochs=2, **SMALL)
    with TrainingJob(data, {}, progress=False).planned(recipe, Processes(torch.device("cuda"))) as plan:
        monkeypatch.setattr(torch, "compile", lambda heads, **options: heads)
        replayed = Learner(replace(plan, recipe=plan.recipe.changed(compile=True)))
        plain, batches = Learner(plan), plan.batches()
        for step in range(plan.steps):
            # Each step starts from one state, as gradients are added in no fixed order and the two would drift apart.
            before = {name: values.clone() for name, values in replayed.state().items()}
            plain.restore({name: values.clone() for name, values in before.items()})
            losses = [learner.step(batches.draw(step, 64), step) for learner in (replayed, plain)]
            torch.testing.assert_close(*losses, rtol=1e-4, atol=0)
            for kind in "weight", "running_mean":
                names = [name for name in before if name.endswith(kind)]
                ours, theirs = (
                    torch.cat([(s[n] - before[n]).flatten() for n in names]) for s in (replayed.state(), plain.state())
                )
                assert (ours - theirs).norm() < 0.05 * theirs.norm()
        assert replayed._replay._recordings


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("task", TASKS)
def test_a_short_run_learns_and_its_model_loads_on_the_cpu(task, precision, backend, data, device, tmp_path):
    model = pw.train(data, out=tmp_path, task=task, precision=precision, device=device, epochs=10, **SMALL)
    accuracy = model.evaluate(data)["accuracy"]
    assert accuracy > 0.35  # Guessing gives a fifth of the classes.
    assert pw.load(tmp_path, device="cpu").evaluate(data)["accuracy"] == pytest.approx(accuracy, abs=0.07)


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs two GPUs")
def test_two_devices(data, device, tmp_path):
    model = pw.train(data, out=tmp_path, task="classification", device=device, devices=2, epochs=10, **SMALL)
    assert model.evaluate(data)["accuracy"] > 0.35
