"""Several processes on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import pointweave as pw
from pointweave.data.shapes import write_shapes

OPTIONS = ["--task", "classification", "--optimizer", "adamw", "--width", "32", "--points", "64", "--device", "cpu"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """With 37 validation clouds, which two processes cannot share evenly."""
    write_shapes(folder := tmp_path_factory.mktemp("uneven"), {"train": 7, "val": 8}, points=64)
    for kind in "chair", "lamp", "mug":
        (folder / f"val/{kind}/{kind}_000.ply").unlink()
    return folder


def start(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_under_torchrun_one_process_speaks_and_each_sample_counts_once(data, tmp_path, tries):
    for attempt in tries:
        torchrun = "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2
        run = tmp_path / str(attempt)
        child = start(
            *torchrun, "-m", "pointweave", "train", data, "--out", run, "--epochs", 8, "--seed", attempt, *OPTIONS
        )
        out, err = child.communicate(timeout=300)
        assert (child.returncode, err.count("with 2 processes"), out.count("37 clouds")) == (0, 1, 1), err
        model = pw.load(run)
        together, alone = model.card.scores["validation"], model.evaluate(data)
        assert together == json.loads(json.dumps({name: alone[name] for name in together}))
        assert together["accuracy"] > 0.4


@pytest.mark.slow
def test_devices_stop_together_and_resume_to_the_byte(data, tmp_path):
    command = "pointweave", "train", data, "--devices", 2, "--epochs", 8, "--resume", *OPTIONS, "--out"
    child = start(*command, tmp_path / "broken")
    next(line for line in child.stderr if line.startswith("epoch"))
    child.terminate()
    err = child.communicate(timeout=300)[1]
    assert (child.returncode, err.count("Give --resume"), "Traceback" in err) == (128 + signal.SIGTERM, 1, False), err
    for run in "broken", "whole":
        child = start(*command, tmp_path / run)
        err = child.communicate(timeout=300)[1]
        assert child.returncode == 0, err
    assert (tmp_path / "broken/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()


@pytest.mark.slow
def test_a_process_that_is_killed_ends_the_run_with_a_message(data, tmp_path):
    child = start("pointweave", "train", data, "--devices", 2, "--epochs", 1000, "--out", tmp_path, *OPTIONS)
    next(line for line in child.stderr if line.startswith("epoch"))
    psutil.Process(child.pid).children()[-1].kill()
    err = child.communicate(timeout=300)[1]
    assert (child.returncode, "--resume goes on" in err, "Traceback" in err) == (1, True, False), err


def test_a_bad_file_is_one_error_for_the_caller(data, tmp_path):
    broken = shutil.copytree(data, tmp_path / "data")
    (broken / "train/mug/mug_000.ply").write_text("ply")
    with pytest.raises(pw.PointweaveError, match=r"mug_000\.ply"):
        pw.train(broken, out=tmp_path / "run", devices=2, device="cpu")


@pytest.mark.parametrize("devices", [0, 1000])
def test_an_impossible_count_is_refused(data, tmp_path, devices):
    with pytest.raises(pw.PointweaveError, match="--devices must be from 1"):
        pw.train(data, out=tmp_path, devices=devices)
