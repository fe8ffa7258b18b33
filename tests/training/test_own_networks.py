"""Users' own networks, with torch's own layers."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import pointweave as pw
from pointweave.models import registry
from pointweave.training.learner import Learner

SOURCE = """
import pointweave as pw
from torch import nn


@pw.register_model("mine")
class Mine(nn.Module):
    def __init__(self, num_classes, in_channels=3, *, hidden=64, per_point=False):
        super().__init__()
        self.body = nn.Sequential(nn.Conv1d(in_channels, hidden, 1), nn.BatchNorm1d(hidden), nn.ReLU())
        self.mix, self.unused = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden)
        self.head, self.same_head = nn.Linear(hidden, num_classes), nn.Linear(hidden, num_classes)
        self.same_head.weight, self.per_point = self.head.weight, per_point

    def forward(self, clouds):
        features = self.mix(self.body(clouds.mT).mT).relu()
        return self.head(features if self.per_point else features.amax(1))
"""
SETTINGS = {"task": "classification", "model": "mine", "points": 64, "epochs": 40, "average": 0.1, "batch_size": 8}


@pytest.fixture(autouse=True)
def _unregistered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_USERS_NETWORKS", {})
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("my_networks.py").write_text(SOURCE)
    yield
    sys.modules.pop("my_networks", None)


@pytest.fixture
def notebook():
    exec(SOURCE, names := {"__name__": "__main__"})
    return names["Mine"]


def test_a_class_from_a_notebook_learns_resumes_and_exports(notebook, shapes, monkeypatch):
    model = pw.train(shapes, out="whole", hidden=48, **SETTINGS)
    assert type(model.network) is notebook and model.network.head.in_features == 48
    assert model.evaluate(shapes)["accuracy"] > 0.8

    step = Learner.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Learner, "step", lambda *args: (args[2] == 9 and signal.raise_signal(signal.SIGINT)) or step(*args)
        )
        pw.train(shapes, out="broken", hidden=48, **SETTINGS)
    pw.train(shapes, out="broken", resume=True)
    assert Path("broken/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()

    model.export("mine.onnx")
    points = pw.read(shapes / "test/mug/mug_000.ply").points
    [found] = onnxruntime.InferenceSession("mine.onnx").run(None, {"points": points[None]})
    np.testing.assert_allclose(found[0], model.predict(points).probabilities, atol=1e-4)


def test_it_segments_and_can_be_fine_tuned_to_another_task(notebook, shapes):
    model = pw.train(shapes, out="parts", model="mine", per_point=True, points=64, epochs=30)
    assert model.evaluate(shapes)["accuracy"] > 0.7
    tuned = pw.train(shapes / "test/mug", out="mugs", init="parts", epochs=1, learning_rate=1e-6)
    torch.testing.assert_close(tuned.network.mix.weight, model.network.mix.weight, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "segmentation"}, "gives logits of shape .* segmentation needs"),
        ({"option": "depth=3"}, "no option 'depth': it has hidden, per_point"),
        ({"option": "hidden=many"}, "hidden cannot be 'many'"),
        ({"devices": 2}, "move its class"),
    ],
)
def test_a_mistake_is_named(notebook, shapes, settings, cause):
    with pytest.raises(pw.PointweaveError, match=cause):
        pw.train(shapes, **SETTINGS | settings)


def test_commands_import_on_request_and_a_model_file_never_does(command, shapes):
    options = "--task", "classification", "--points", 32, "--epochs", 2, "--option", "hidden=40", "--devices", 2
    status, _, err = command("train", shapes, "--import", "my_networks", "--model", "mine", "--out", "run", *options)
    assert status == 0, err
    registry._USERS_NETWORKS.clear()
    del sys.modules["my_networks"]
    status, _, err = command("eval", "run", shapes)
    assert (status, "import my_networks first" in err, "my_networks" in sys.modules) == (1, True, False)
    assert json.loads(command("--import=my_networks", "inspect", "run", "--json")[1])["options"] == {"hidden": 40}
    assert "No module named" in command("inspect", "run", "--import", "absent")[2]


def test_an_installed_package_offers_its_networks_by_entry_point():
    Path("theirs-1.dist-info").mkdir()
    Path("theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    Path("theirs-1.dist-info/entry_points.txt").write_text("[pointweave.models]\nyours = my_networks:Mine\n")
    script = "import pointweave as pw; print(type(pw.create_model('yours', num_classes=2)).__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ, text=True).split() == ["Mine"]
