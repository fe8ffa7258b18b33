"""The package as users install it."""

import json
import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

import pointweave as pw
from pointweave.config.named import named_recipes
from pointweave.data.dataset import open_dataset
from pointweave.data.shapes import make_shape

ROOT = Path(__file__).parents[1]
NETWORKS = {"modelnet40": "ctnet", "ctnet-modelnet40": "ctnet", "tcenet-modelnet40": "tcenet"}
FURNITURE = {"airplane": {"airplane"}, "chair": {"chair"}, "lamp": {"lamp"}, "table": {"table", "desk", "bench"}}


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


@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_weights_carry_their_recipe_score_and_terms(command, name):
    report = json.loads(command("inspect", name, "--json")[1])
    assert (len(report["classes"]), report["network"], report["recipe"]["model"]) == (40, *[NETWORKS[name]] * 2)
    assert "research only" in report["terms"]
    assert "/" not in json.dumps(report["recipe"])  # No folder of the machine that trained them.


@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_weights_know_generated_furniture(name):
    random = np.random.default_rng(0)
    clouds = [(kind, make_shape(kind, random, 1024)) for kind in FURNITURE for _ in range(5)]
    answers = pw.load(name).predict([cloud for _, cloud in clouds])
    assert sum(answer.label in FURNITURE[kind] for answer, (kind, _) in zip(answers, clouds, strict=True)) >= 16


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_weights_reach_their_recorded_score_on_a_tenth_of_the_test_split(shared, name):
    model, dataset = pw.load(name), open_dataset(shared / "data/modelnet40")
    entries = [entry for entry in dataset.entries if entry.split == "test"][::10]
    least, most = model.evaluate(replace(dataset, entries=entries))["accuracy_interval"]
    assert 0.8 < least < model.card.scores["test"]["accuracy"] < most


def test_modelnet40_was_trained_by_the_recipe_of_that_name():
    assert named_recipes()["modelnet40"].items() <= pw.load("modelnet40").card.recipe.items()


@pytest.mark.parametrize("form", ["sparse", "on a floor", "one side"])
def test_modelnet40_knows_scans_of_generated_furniture(form):
    random = np.random.default_rng(0)

    def scanned(points):
        if form == "sparse":
            return random.permutation(points)[:128]
        if form == "on a floor":
            floor = random.uniform(1.4 * points.min(0), 1.4 * points.max(0), (2000, 3))
            return np.r_[points, np.c_[floor[:, :2], np.full(2000, points[:, 2].min())]]
        camera = trimesh.transformations.euler_matrix(random.uniform(0, 2 * np.pi), -1, 0, "szxy")
        across, up, depth = trimesh.transform_points(points, camera).T
        pixels, order = np.c_[across, up] // (np.ptp(points, 0).max() / 40), (-depth).argsort()
        return points[order[np.unique(pixels[order], axis=0, return_index=True)[1]]]

    kinds = ["airplane", "chair", "table"] * 4
    answers = pw.load("modelnet40").predict([scanned(make_shape(kind, random, 20_000).points) for kind in kinds])
    assert sum(answer.label in FURNITURE[kind] for answer, kind in zip(answers, kinds, strict=True)) >= 10


@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_weights_know_a_shape_at_any_density_and_in_any_unit(name):
    cone = trimesh.creation.cone(radius=0.3, height=0.8)
    sparse, dense = (trimesh.sample.sample_surface(cone, count, seed=0)[0] for count in (1024, 30_000))
    answers = pw.load(name).predict([sparse, dense, 1000 * dense + 5e6])
    assert [answer.label for answer in answers] == ["cone"] * 3


@pytest.mark.parametrize("name", NETWORKS)
def test_fine_tuning_shipped_weights_passes_their_terms_on(shapes, tmp_path, name):
    model = pw.train(shapes, out=tmp_path, init=name, points=32, epochs=1)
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
