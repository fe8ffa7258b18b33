"""Users' files are never replaced or passed over, and pointweave's own are known for what they are."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pointweave as pw
from pointweave.data.dataset import open_dataset
from pointweave.data.seal import is_output
from pointweave.inference.outputs import Outputs
from pointweave.io import write

TINY = {"task": "classification", "branches": "transformer", "width": 32, "points": 32, "epochs": 1}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def correct(path):
    cloud = pw.read(path)
    labels = cloud.labels.copy()
    labels[-1] = next(label for label in labels if label != labels[-1])
    write(path, pw.Cloud(cloud.points), labels, cloud.fields["confidence"])


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".laz", ".csv", ".xyz", ".npy"])
def test_an_output_is_known_in_every_format_until_it_is_corrected(segmenter, shapes, suffix):
    result = pw.load(segmenter).predict(shapes / "test/chair/chair_000.ply")
    result.save(path := Path(f"any_name{suffix}"))
    assert is_output(path)
    np.testing.assert_allclose(pw.read(path).fields["confidence"], result.confidence, atol=1.1e-6, rtol=0)
    correct(path)
    assert not is_output(path)
    result.labels[0] += 1
    result.save(path)
    assert not is_output(path)


def test_eval_refuses_a_models_own_labels_and_takes_corrected_ones(command, segmenter, shapes):
    command("predict", segmenter, shapes / "test")
    status, _, err = command("eval", segmenter, "predictions")
    assert (status, "written by predict" in err) == (1, True)
    assert command("eval", segmenter, "predictions", "--label", "original_label")[0] == 0
    correct("predictions/mug/mug_001_labelled.ply")
    assert json.loads(command("eval", segmenter, "predictions", "--json")[1])["count"] == 1


def test_overwrite_replaces_only_what_predict_wrote(command, segmenter, shapes):
    arguments = "predict", segmenter, shapes / "test/mug/mug_000.ply", "--overwrite"
    command(*arguments), command(*arguments)
    [output] = Path("predictions").iterdir()
    correct(output)
    corrected = output.read_bytes()
    _, out, err = command(*arguments)
    assert (output.read_bytes(), "labelled_2" in out, "Kept" in err) == (corrected, True, True)


def test_two_commands_at_once_take_different_names():
    first, second = (Outputs(Path("out"), {Path("a.ply"): Path("a.ply")}, None, False) for _ in range(2))
    with first.claim(Path("a.ply")) as one, second.claim(Path("a.ply")) as other:
        assert one != other
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("name", ["metrics.csv", "recipe.toml", "report.html", "model.safetensors"])
def test_overwrite_replaces_only_what_train_wrote(shapes, name):
    Path("run").mkdir()
    Path("run", name).write_text("epochs = 3\n")
    with pytest.raises(pw.PointweaveError, match=f"{name}: is no file of a run"):
        pw.train(shapes, out="run", overwrite=True, **TINY)
    assert [file.read_text() for file in Path("run").iterdir()] == ["epochs = 3\n"]


@pytest.mark.filterwarnings("ignore:.*as output of predict")
@pytest.mark.parametrize("out", ["data", "data/chair", "data/runs/first"])
def test_outputs_inside_the_data_do_not_change_it(command, segmenter, shapes, out):
    before = open_dataset(shutil.copytree(shapes / "train", "data")).entries
    pw.train("data", out=out, **TINY)
    shutil.copy(shapes / "test/mug/mug_000.ply", "new.ply")
    assert command("predict", segmenter, "new.ply", "--category", "mug", "--out", out)[0] == 0
    assert open_dataset("data").entries == before


@pytest.mark.parametrize("source", ["classifier", "modelnet40"])
def test_a_model_with_damaged_weights_is_refused(classifier, source):
    pw.load(classifier if source == "classifier" else source).save(path := Path("m.safetensors"))
    content = path.read_bytes()
    path.write_bytes(content[:500_000] + bytes(4096) + content[504_096:])
    with pytest.raises(pw.PointweaveError, match=r"is damaged.*checksum"):
        pw.load(path)


@pytest.mark.parametrize("option", [("--out", "answers"), ("--format", "csv")])
def test_a_classifier_refuses_to_write_files(command, classifier, shapes, option):
    status, out, err = command("predict", classifier, shapes / "test/mug", *option)
    assert (status, out, option[0] in err) == (1, "", True)


def test_a_closed_pipe_costs_no_file_and_prints_no_error(segmenter, shapes):
    for arguments in ("inspect", shapes / "test/mug/mug_000.ply", "--json"), ("predict", segmenter, shapes / "test"):
        command = sys.executable, "-m", "pointweave", *arguments
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            child.stdout.close()
            assert (child.stderr.read(), child.wait()) == (b"", 0)
    assert len(list(Path("predictions").rglob("*.ply"))) == 15
