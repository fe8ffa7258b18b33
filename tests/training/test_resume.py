"""Stopping, being killed, faults, and going on."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import torch

import pointweave as pw
from pointweave.training import loop, memory
from pointweave.training.learner import Learner
from pointweave.training.objects.batches import Batches
from pointweave.training.run import Run

SETTINGS = {"task": "classification", "width": 32, "points": 32, "epochs": 3, "average": 0.3, "mix": 0.5}
SETTINGS["batch_size"] = 13  # Three steps an epoch.


def model_bytes(run):
    return (run / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unbroken(shapes, tmp_path_factory):
    pw.train(shapes, out=(run := tmp_path_factory.mktemp("unbroken")), **SETTINGS)
    return run


def at_step(monkeypatch, when, action):
    real = Learner.step

    def step(self, batch, number):
        if number == when:
            action()
        return real(self, batch, number)

    monkeypatch.setattr(Learner, "step", step)


@pytest.fixture
def stopped(shapes, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 4, lambda: signal.raise_signal(signal.SIGINT))
        pw.train(shapes, out=tmp_path / "run", **SETTINGS)
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("number", "ending", "step"),
    [(signal.SIGINT, KeyboardInterrupt, 0), (signal.SIGTERM, SystemExit, 2), (signal.SIGINT, KeyboardInterrupt, 8)],
)
def test_a_signal_saves_and_the_run_resumes_to_the_byte(shapes, unbroken, tmp_path, monkeypatch, number, ending, step):
    handler = signal.getsignal(number)
    with monkeypatch.context() as patch, pytest.raises(ending):
        at_step(patch, step, lambda: signal.raise_signal(number))
        pw.train(shapes, out=tmp_path, resume=True, **SETTINGS)
    assert signal.getsignal(number) == handler
    at_step(monkeypatch, step, lambda: pytest.fail("a saved step was taken again"))
    pw.train(shapes, out=tmp_path, resume=True)
    assert model_bytes(tmp_path) == model_bytes(unbroken)
    curves = (
        [row.rsplit(",", 1)[0] for row in (x / "metrics.csv").read_text().splitlines()] for x in (tmp_path, unbroken)
    )
    assert next(curves) == next(curves)


@pytest.mark.parametrize("more", [{"optimizer": "sgd"}, {"precision": "fp16"}, {"task": "segmentation", "mix": 0}])
@pytest.mark.slow
def test_other_kinds_of_run_resume_to_the_byte(shapes, tmp_path, monkeypatch, more):
    pw.train(shapes, out=tmp_path / "whole", **SETTINGS | more)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 4, lambda: signal.raise_signal(signal.SIGINT))
        pw.train(shapes, out=tmp_path / "broken", **SETTINGS | more)
    pw.train(shapes, out=tmp_path / "broken", resume=True, **SETTINGS | more)
    assert model_bytes(tmp_path / "broken") == model_bytes(tmp_path / "whole")


def test_a_run_killed_at_any_moment_resumes_to_the_byte(shapes, unbroken, tmp_path, tries):
    """The child saves after every step. The kill comes during a random write, or every other time a little later."""
    program = (
        "import sys, pointweave as pw; from pointweave.training import loop;"
        "loop._SAVING_INTERVAL, loop._SAVING_SHARE = 0, 1;"
        f"pw.train({str(shapes)!r}, out=sys.argv[1], resume=True, **{SETTINGS})"
    )
    for attempt in tries:
        run, chance = tmp_path / str(attempt), random.Random(attempt)
        with subprocess.Popen([sys.executable, "-c", program, run]) as child:
            writes, last = set(), chance.randint(1, 9)
            while len(writes) < last and child.poll() is None:
                writes.update(run.glob(".*.tmp.safetensors"))
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.1) * (attempt % 2))
            child.kill()
        assert child.returncode == -signal.SIGKILL
        pw.train(shapes, out=run, resume=True, **SETTINGS)
        assert model_bytes(run) == model_bytes(unbroken)
        assert sorted(os.listdir(run)) == sorted(os.listdir(unbroken))  # noqa: PTH208


def test_a_run_goes_on_as_it_was_though_its_first_model_was_replaced(shapes, unbroken, tmp_path, monkeypatch):
    first, run = shutil.copytree(unbroken, tmp_path / "first"), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 4, lambda: signal.raise_signal(signal.SIGINT))
        pw.train(shapes, out=run, init=first, **SETTINGS)
    with closing(Run(run)) as folder:
        progress, tensors = folder.claim(resume=True, overwrite=False)
        del progress.recipe["even"]  # As an older release saved it.
        folder.save_state(progress, tensors)
    others = {"neighbours": 4, "even": True, "points": 16, "epochs": 1}
    replaced = pw.train(shapes, out=first, init=unbroken, overwrite=True, **SETTINGS | others).card
    assert (replaced.options["neighbours"], replaced.preprocessing.even) == (4, True)
    card, wanted = pw.train(shapes, out=run, resume=True).card, pw.load(unbroken).card
    assert (card.options, card.preprocessing) == (wanted.options, wanted.preprocessing)


def test_changed_settings_are_named(shapes, stopped):
    with pytest.raises(pw.PointweaveError, match="seed was 0 and is now 1; epochs was 3 and is now 5"):
        pw.train(shapes, out=stopped, resume=True, epochs=5, seed=1)


def test_changed_data_is_named_but_moved_data_is_the_same(shapes, unbroken, stopped, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "other")
    (data / "train/mug/mug_000.ply").rename(data / "train/lamp/mug_000.ply")
    shutil.copyfile(data / "test/mug/mug_000.ply", data / "train/mug/mug_001.ply")
    with pytest.raises(
        pw.PointweaveError, match=r"added \S*lamp.mug_000.ply; removed \S*mug_000.ply; changed \S*mug_001"
    ):
        pw.train(data, out=stopped, resume=True)
    pw.train(shutil.copytree(shapes, tmp_path / "moved"), out=stopped, resume=True)
    assert model_bytes(stopped) == model_bytes(unbroken)


def test_a_finished_run_is_left_alone(shapes, unbroken):
    before = {file: file.stat().st_mtime_ns for file in unbroken.iterdir()}
    assert pw.train(shapes, out=unbroken, resume=True).classes
    assert {file: file.stat().st_mtime_ns for file in unbroken.iterdir()} == before


def test_resume_never_replaces_a_model_that_has_no_state_or_a_damaged_one(shapes, stopped):
    before = model_bytes(stopped)
    (stopped / "state.safetensors").write_bytes(b"half")
    with pytest.raises(pw.PointweaveError, match="is damaged"):
        pw.train(shapes, out=stopped, resume=True)
    (stopped / "state.safetensors").unlink()
    with pytest.raises(pw.PointweaveError, match="already holds a run"):
        pw.train(shapes, out=stopped, resume=True)
    assert model_bytes(stopped) == before


def test_two_runs_cannot_share_a_folder(shapes, tmp_path):
    (first := Run(tmp_path)).claim(resume=False, overwrite=False)
    with pytest.raises(pw.PointweaveError, match="another run is training there"):
        pw.train(shapes, out=tmp_path, resume=True, **SETTINGS)
    first.close()


def test_a_full_disk_names_the_remedy_and_loses_nothing(shapes, unbroken, stopped, monkeypatch):
    def fill(path, content):
        with path.open("wb") as file:
            file.write(content[:1000])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {file: file.read_bytes() for file in stopped.glob("*.safetensors")}
    with monkeypatch.context() as patch, pytest.raises(pw.PointweaveError, match=r"No space left.*free some space"):
        patch.setattr(Path, "write_bytes", fill)
        pw.train(shapes, out=stopped, resume=True)
    assert {file: file.read_bytes() for file in stopped.glob("*.safetensors")} == before
    pw.train(shapes, out=stopped, resume=True)
    assert model_bytes(stopped) == model_bytes(unbroken)


def test_a_nan_never_reaches_the_saved_state(shapes, unbroken, stopped, monkeypatch):
    real = Batches.draw
    with monkeypatch.context() as patch, pytest.raises(pw.PointweaveError, match=r"diverged.*--learning-rate"):
        patch.setattr(loop, "_SAVING_INTERVAL", 0)
        patch.setattr(Batches, "draw", lambda *args: (batch := real(*args))._replace(clouds=batch.clouds / 0))
        pw.train(shapes, out=stopped, resume=True)
    pw.train(shapes, out=stopped, resume=True)
    assert model_bytes(stopped) == model_bytes(unbroken)


def test_running_out_of_memory_names_the_remedy(shapes, stopped, monkeypatch):
    before = model_bytes(stopped)
    at_step(monkeypatch, 5, lambda: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(pw.PointweaveError, match="out of memory; lower --batch-size"):
        pw.train(shapes, out=stopped, resume=True)
    assert model_bytes(stopped) == before


def test_a_step_that_cannot_fit_is_refused_before_the_system_kills_it(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda device: 2e9)
    with pytest.raises(pw.PointweaveError, match=r"a step needs over \d+.* GB.*--batch-size"):
        pw.train(shapes, out=tmp_path / "new/run", points=65_536, batch_size=32)
    assert not (tmp_path / "new").exists()
