"""The package as users install it."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import trimesh

import pointweave as pw

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_every_file_and_predicts_with_the_shipped_weights(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    sources = [file for file in (ROOT / "src").rglob("*.*") if "__pycache__" not in file.parts]
    assert [file for file in sources if not (tmp_path / "site" / file.relative_to(ROOT / "src")).exists()] == []
    cone = trimesh.creation.cone(radius=300, height=800)
    cone.export(tmp_path / "thing.off")
    # The plain operators spare compiling the kernels for this copy.
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "POINTWEAVE_BACKEND": "reference"}
    command = sys.executable, "-m", "pointweave", "predict", "modelnet40", "thing.off", "--json"
    output = subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True).stdout
    assert json.loads(output)["label"] == "cone"


def test_shipped_weights_carry_their_recipe_score_and_terms(command):
    report = json.loads(command("inspect", "modelnet40", "--json")[1])
    assert (len(report["classes"]), report["recipe"]["model"]) == (40, report["network"])
    assert report["test"]["accuracy"] > 0.85
    assert "research only" in report["terms"]


def test_fine_tuning_shipped_weights_passes_their_terms_on(shapes, tmp_path):
    model = pw.train(shapes, out=tmp_path, init="modelnet40", points=32, epochs=1)
    assert "research only" in model.card.terms


@pytest.mark.parametrize(
    ("missing", "arguments", "extra"),
    [
        ("onnxscript", ["export", "modelnet40", "a.onnx"], "export"),
        ("torch.utils.tensorboard", ["train", ".", "--tensorboard"], "tensorboard"),
        ("pye57", ["inspect", "a.e57"], "e57"),
    ],
)
def test_a_missing_extra_gives_the_install_command(command, monkeypatch, missing, arguments, extra):
    monkeypatch.setitem(sys.modules, missing, None)
    Path("a.e57").write_text("scan")
    status, _, errors = command(*arguments)
    assert status == 1
    assert f"pip install 'pointweave[{extra}]'" in errors
