"""The commands, as users type them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pointweave as pw

QUICK = "--task", "classification", "--model", "dgcnn", "--points", 32, "--epochs", 1


def test_train_eval_predict(command, shapes):
    status, out, err = command("train", shapes, *QUICK)
    assert (status, "Task: classification, 5 classes" in err, str(Path("runs/shapes")) in out) == (0, True, True)
    status, out, _ = command("eval", "runs/shapes", shapes, "--json")
    assert (status, json.loads(out)["count"]) == (0, 15)
    assert {"accuracy", "mean_class_accuracy"} <= json.loads(out).keys()
    status, out, _ = command("predict", "runs/shapes/model.safetensors", shapes / "test/mug", "--json")
    assert [set(json.loads(line)) for line in out.splitlines()] == [{"file", "label", "confidence", "unfamiliar"}] * 3


def test_eval_says_what_it_left_out(command, classifier, shapes, held):
    status, out, err = command("eval", classifier, shapes / "train")
    assert (status, f"{held} clouds: accuracy" in out) == (0, True)
    assert f"Left out {40 - held} clouds" in err
    assert f"{held} of those scored chose the checkpoint" in err


def test_segmentation_writes_each_point_back(command, segmenter, shapes):
    file = shapes / "test/chair/chair_000.ply"
    status, out, _ = command("predict", segmenter, file, "--json", "--format", "csv")
    written = pw.read(json.loads(out)["output"])
    assert status == 0
    np.testing.assert_array_equal(written.points, pw.read(file).points)
    np.testing.assert_array_equal(written.labels, pw.load(segmenter).predict(file).labels)


def test_outputs_replace_no_input_and_no_other_output(command, segmenter, shapes):
    inputs = [Path("a/x.ply"), Path("b/x.ply"), Path("a/x_labelled.ply")]
    for number, file in enumerate(inputs):
        file.parent.mkdir(exist_ok=True)
        shutil.copyfile(shapes / f"test/mug/mug_00{number}.ply", file)
    before, outputs = [file.read_bytes() for file in inputs], []
    for extra in ["--overwrite"], []:
        _, out, _ = command("predict", segmenter, *inputs, "--out", "a", "--category", "mug", "--json", *extra)
        outputs += [json.loads(line)["output"] for line in out.splitlines()]
    assert len(set(outputs)) == 6
    assert [file.read_bytes() for file in inputs] == before


def test_predict_finishes_the_good_files_and_names_the_bad(command, classifier, shapes):
    Path("bad.ply").write_text("ply\nnonsense")
    status, out, err = command("predict", classifier, "bad.ply", shapes / "test/mug", "gone.xyz")
    assert (status, len(out.splitlines())) == (1, 3)
    assert "bad.ply" in err
    assert "gone.xyz" in err


def test_train_lists_every_bad_file_or_skips_them(command, shapes):
    data = shutil.copytree(shapes, Path("data"))
    for name in "mug/one.ply", "lamp/two.npy":
        (data / "train" / name).write_text("nonsense")
    status, _, err = command("train", data, *QUICK)
    assert (status, "one.ply" in err, "two.npy" in err, Path("runs").exists()) == (1, True, True, False)
    status, _, err = command("train", data, *QUICK, "--skip-bad")
    assert (status, err.count("Skipped")) == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing", "missing: no such folder"),
        ("train empty", "holds no point clouds"),
        ("train one", "only one class, 'chair'"),
        ("train broken", "cut.xyz"),
        ("train two --model resnet", "unknown model 'resnet'"),
        ("train two --epochs 0", "epochs: should be greater than or equal to 1"),
        ("train two --features smell", "'smell' is none of"),
        ("train two --features colour", "2 files cannot be used"),
        ("train two --task segmentation", "has no labelled points"),
        ("train two --device abacus", "no device 'abacus'"),
        ("train two --recipe two/chair/a.xyz", "a.xyz"),
        ("train two --out two/chair/a.xyz", "a.xyz"),
        ("eval missing two", "no such model"),
        ("predict two/chair/a.xyz two", "no model file"),
        ("predict MODEL", "nothing to predict"),
        ("predict MODEL missing.ply", "missing.ply"),
        ("predict MODEL empty", "holds no point clouds"),
        ("predict PARTS two --format doc", "cannot be written as 'doc'"),
        ("demo --out two", "no demo's"),
        ("trian", "Did you mean"),
    ],
)
def test_a_mistake_gets_one_clear_line(command, classifier, segmenter, arguments, message):
    Path("empty").mkdir()
    for number, name in enumerate(["one/chair/a", "two/chair/a", "two/table/a", "broken/chair/a", "broken/table/cut"]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{name}.xyz").write_text("" if "cut" in name else f"0 0 0\n1 2 3\n{number} 1 5\n")
    status, out, err = command(
        *({"MODEL": classifier, "PARTS": segmenter}.get(word, word) for word in arguments.split())
    )
    lines = [line for line in err.splitlines() if not line.startswith("  ")]
    assert (status != 0, out, len(lines)) == (True, "", 1)
    assert message in lines[0]


def test_names_stay_text_in_the_terminal(command, shapes):
    for kind, name in {"mug": "[bold]\x1b[2J", "lamp": "灯"}.items():
        shutil.copytree(shapes / "train" / kind, Path("data", name))
    command("train", "data", *QUICK)
    _, out, _ = command("eval", "runs/data", "data")
    assert ("[bold]\\x1b[2J" in out, "灯" in out, "\x1b" in out) == (True, True, False)


def test_help_imports_nothing_heavy():
    script = "import sys; from pointweave.cli import main; main(['train', '--help']); print(*sys.modules)"
    assert not {"torch", "numpy", "numba"} & set(
        subprocess.check_output([sys.executable, "-c", script]).decode().split()
    )


def test_demo(command):
    status, out, _ = command("demo", "--shapes", 3, "--epochs", 1)
    assert (status, "instance mIoU" in out) == (0, True)
    assert len(pw.read("pointweave-demo/chair_000_labelled.ply").labels) == 2048


def test_predict_expands_the_patterns_that_windows_leaves_to_it(command, classifier, shapes):
    Path("a[1].ply").write_bytes((shapes / "test/mug/mug_000.ply").read_bytes())
    status, out, err = command("predict", classifier, shapes / "test/chair/*.ply", "a[1].ply", "*.las")
    assert (status, len(out.splitlines()), "*.las" in err) == (1, 4, True)


def test_train_prints_nothing_after_its_last_line(shapes, tmp_path):
    line = [sys.executable, "-m", "pointweave", "train", shapes, "--out", tmp_path, *map(str, QUICK)]
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    assert done.stdout.splitlines()[-1].startswith("The model and report.html")
