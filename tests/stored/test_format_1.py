"""What users stored with the release of commit 1b9102b opens, answers alike and resumes."""

import json
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import pointweave as pw
from pointweave.config import Recipe
from pointweave.data.folders import Entry
from pointweave.models.checkpoint import read_checkpoint
from pointweave.training.objects import format_1


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("format_1"), filter="data")
    return folder


@pytest.fixture(autouse=True)
def _in_the_archive(stored, monkeypatch):
    monkeypatch.chdir(stored)


def state_of(run):
    return json.loads(load_file(Path(run, "state.safetensors"))["progress"].tobytes())


def test_every_model_answers_as_it_did():
    answers = json.loads(Path("answers.json").read_text())
    assert len(answers) == 16
    for source, expected in answers.items():
        model = pw.load(source, device="cpu")
        for result, wanted in zip(model.predict(list(expected)), expected.values(), strict=True):
            if model.task == "classification":
                np.testing.assert_allclose(result.probabilities, wanted, atol=1e-3, err_msg=source)
            else:
                assert (result.labels == wanted[0]).mean() > 0.98, source
                np.testing.assert_allclose(result.confidence, wanted[1], atol=5e-3, err_msg=source)


def test_a_model_keeps_its_card_when_saved_again(tmp_path):
    model = pw.load("segmenter")
    model.save(tmp_path / "again.safetensors")
    assert pw.load(tmp_path / "again.safetensors").card == model.card
    assert model.card.preprocessing.up == "z" and model.card.preprocessing.radius > 0
    assert model.card.scores["validation"]["accuracy"] > 0.3


@pytest.mark.parametrize(("run", "data"), [("classifier", "scans/train"), ("gltf", "meshes")])
def test_a_model_still_knows_the_clouds_that_it_learnt(run, data):
    assert pw.load(run).evaluate(data)["left_out_as_trained_on"] >= len(read_checkpoint(run).trained_on)


def test_a_stopped_run_resumes_with_its_split_and_its_curves(tmp_path):
    run = Path("stopped").copy_into(tmp_path, preserve_metadata=True)
    before = (run / "metrics.csv").read_text().splitlines()
    model = pw.train("scans", out=run, resume=True, device="cpu")
    after = (run / "metrics.csv").read_text().splitlines()
    assert after[: len(before)] == before and len(after) == 21
    # The old state lists the training files, then the validation files.
    assert state_of(run)["held_out"] == list(state_of("stopped")["files"])[-11:]
    assert model.card.scores["validation"]["count"] == len(read_checkpoint("classifier").validated_on) == 11
    assert model.evaluate("scans")["accuracy"] >= 0.6


def test_a_stopped_run_still_notices_a_changed_file(tmp_path):
    run, data = Path("stopped").copy_into(tmp_path, preserve_metadata=True), Path("scans").copy_into(tmp_path)
    (data / "train/mug/mug_004.ply").write_bytes((data / "test/mug/mug_000.ply").read_bytes())
    with pytest.raises(pw.PointweaveError, match=r"changed train/mug/mug_004\.ply"):
        pw.train(data, out=run, resume=True)


@pytest.mark.parametrize(("run", "data"), [("classifier", "scans"), ("segmenter", "scans"), ("gltf", "meshes")])
def test_a_finished_run_is_left_as_it_is(run, data, tmp_path):
    copy = Path(run).copy_into(tmp_path, preserve_metadata=True)
    pw.train(data, out=copy, resume=True)
    assert (copy / "model.safetensors").read_bytes() == Path(run, "model.safetensors").read_bytes()


def test_a_recipe_trains_with_every_setting_that_it_holds(tmp_path):
    wanted = tomllib.loads(Path("segmenter/recipe.toml").read_text()) | {"epochs": 1}
    pw.train("scans", out=tmp_path, recipe="segmenter/recipe.toml", epochs=1)
    assert tomllib.loads((tmp_path / "recipe.toml").read_text()).items() >= wanted.items()


def test_a_model_can_be_fine_tuned(tmp_path):
    assert pw.train("scans", out=tmp_path, init="classifier", task="classification", epochs=1).classes


def test_gltf_is_upright_only_for_a_model_that_is_known_to_have_learnt_none(tmp_path):
    bare = Path("gltf/model.safetensors").copy_into(tmp_path)
    assert [pw.load(source).card.preprocessing.gltf_up for source in ("classifier", "gltf", bare)] == ["y", "z", "z"]


def test_a_large_file_that_was_copied_is_known_by_its_former_checksum(tmp_path):
    np.save(file := tmp_path / "large.npy", np.random.default_rng(0).integers(1000, size=(20_000, 3)).astype(float))
    assert format_1._checksum(Entry(file, None, None), Recipe.of(points=512, up="z")) == 2_175_415_942
