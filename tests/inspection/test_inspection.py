"""`pointweave inspect`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pointweave as pw
from pointweave.data.shapes import OBJECTS, PARTS, make_shape
from pointweave.io import write


@pytest.fixture
def inspect(command):
    """The JSON report, with its problems by kind. The text for people must hold the same problems."""

    def run(*arguments):
        status, out, _ = command("inspect", *arguments, "--json")
        report, text = json.loads(out), command("inspect", *arguments)[1]
        assert status == 0
        assert all(problem["message"] in text for problem in report["problems"])
        assert ("No problems found." in text) == (not report["problems"])
        return report | {"problems": {problem["kind"]: problem for problem in report["problems"]}}

    return run


def save(folder, kind, count, scale=1, seed=0):
    random = np.random.default_rng(seed)
    for number in range(count):
        write(f"data/{folder}/{number}.ply", pw.Cloud(make_shape(kind, random, 200).points * scale))


def test_a_file(inspect):
    Path("a.csv").write_text("A title\nx,y,z,intensity,part,time\n0,1,2,9,Wing,5\n3,4,8,9,wing,6\n,0,0,9,,7\n")
    report = inspect("a.csv")
    assert (report["points"], report["finite_points"], report["triangles"]) == (3, 2, 0)
    assert report["bounds"] == {"min": [0, 1, 2], "max": [3, 4, 8]}
    assert (report["features"], report["fields"]) == (["intensity"], ["time"])
    assert report["labels"] == {"field": "part", "on": "points", "counts": {"Wing": 1, "wing": 1}, "unlabelled": 1}
    assert report["problems"].keys() == {"warnings", "not_finite", "spelling"}
    assert inspect("a.csv", "--label", -1)["labels"]["counts"] == {"5": 1, "6": 1, "7": 1}


def test_a_mesh(inspect):
    Path("a.off").write_text("OFF\n4 1 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n")
    Path("a.seg").write_text("7\n")
    report = inspect("a.off")
    assert (report["triangles"], report["features"], report["problems"]) == (2, ["normals"], {})
    assert (report["labels"]["on"], report["labels"]["counts"]) == ("triangles", {"7": 2})


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "no_points"), (1.0, "no_shape")])
def test_a_file_with_no_shape(inspect, value, kind):
    np.save("a.npy", np.full((5, 3), value))
    assert inspect("a.npy")["problems"].keys() == {kind}


def test_a_file_needs_no_torch(shapes):
    script = "import sys; from pointweave.cli import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    line = [sys.executable, "-c", script, "inspect", shapes / "test/mug/mug_000.ply"]
    out = subprocess.check_output(line, text=True)
    assert ("300 points" in out, out.splitlines()[-1]) == (True, "False")


def test_a_sound_folder(inspect, shapes):
    report = inspect(shapes)
    assert (report["task"], report["files"], report["splits"]) == ("segmentation", 55, {"train": 40, "test": 15})
    assert (report["formats"], report["label_fields"], report["problems"]) == ({".ply": 55}, {"label": 55}, {})
    assert (list(report["classes"]), list(report["parts"])) == (list(OBJECTS), list(PARTS))
    assert report["classes"]["mug"]["points"] == {"min": 300, "median": 300, "max": 300}
    assert report["parts"]["leg"]["clouds"] == 16
    assert report["parts"]["cup"]["share"] + report["parts"]["handle"]["share"] == pytest.approx(1)
    as_classes = inspect(shapes, "--task", "classification")
    assert (as_classes["task"], as_classes["parts"], as_classes["problems"]) == ("classification", {}, {})


def test_a_folder_with_problems(inspect):
    for folder, kind, count in ("train/chair", "chair", 10), ("train/mug", "mug", 2), ("test/sofa", "table", 1):
        save(folder, kind, count)
    Path("data/test/chair").mkdir()
    np.savetxt("data/test/chair/moved.xyz", pw.read("data/train/chair/3.ply").points[::-1] * 1000 + 5, "%.2f")
    shutil.copyfile("data/train/mug/0.ply", "data/train/chair/mug.ply")
    shutil.copyfile("data/train/chair/1.ply", "data/train/chair/again.ply")
    Path("data/train/mug/cut.ply").write_text("ply\n")
    expected = {
        "unreadable": "cut.ply",
        "imbalance": "mug: 2 clouds",
        "leak": "moved.xyz",
        "conflict": "mug.ply",
        "duplicates": "again.ply",
        "cannot_score": "sofa",
    }
    problems = inspect("data")["problems"]
    assert problems.keys() == expected.keys()
    for kind, text in expected.items():
        [detail] = problems[kind]["details"]
        assert text in detail


def test_classes_that_differ_only_in_size(inspect):
    save("train/mug", "mug", 12)
    save("train/tankard", "mug", 12, scale=2, seed=1)
    save("train/airplane", "airplane", 12, scale=10)
    problem = inspect("data")["problems"]["size"]
    [detail] = problem["details"]
    assert (
        detail.startswith("tankard is 2.") and detail.endswith("size of mug") and "--keep-scale" in problem["message"]
    )


def test_small_parts_and_two_spellings(inspect):
    for number in range(2):
        points = np.random.default_rng(number).random((200, 3))
        write(
            f"data/{number}.csv",
            pw.Cloud(points, intensity=points[:, 0]),
            np.array(["pin"] + ["body"] * 99 + ["Body"] * 100),
        )
    report = inspect("data")
    details = {kind: problem["details"] for kind, problem in report["problems"].items()}
    assert details == {"small_parts": ["pin: 0.50% of the points"], "spelling": ["'Body' and 'body'"]}
    assert report["features"] == {"intensity": 2}


@pytest.mark.parametrize(
    ("folders", "cause"), [(["mug"], "only one class"), (["test/mug", "test/cup"], "no training files")]
)
def test_what_would_stop_train(inspect, folders, cause):
    for seed, folder in enumerate(folders):
        save(folder, "mug", 2, seed=seed)
    report = inspect("data")
    assert report["task"] is None
    assert cause in report["problems"]["cannot_train"]["message"]


def test_a_folder_of_only_unreadable_files(inspect):
    Path("a.ply").write_text("ply\n")
    assert inspect(".")["problems"].keys() == {"unreadable", "cannot_train"}


def test_a_model_by_its_folder_or_its_file(inspect, segmenter, held):
    report = inspect(segmenter)
    assert (report["network"], report["task"], report["trained_on"]) == ("ctnet", "segmentation", 40 - held)
    assert (report["classes"], report["categories"]["mug"]) == (list(PARTS), ["cup", "handle"])
    assert (report["preprocessing"]["points"], report["validation"]["count"]) == (128, held)
    pw.load(segmenter).save("any name")
    assert inspect("any name") == report | {"path": "any name"}


def test_a_model_tells_what_files_must_hold_from_what_it_works_out(command, segmenter):
    lines = command("inspect", segmenter)[1].splitlines()
    assert {"Features that files must hold: none", "Worked out from the points: normals"} <= set(lines)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "no such file or folder"), ("a.ply", "PLY"), ("a.doc", "not a known kind"), ("a.safetensors", "damaged")],
)
def test_what_cannot_be_inspected(command, name, cause):
    if name != "gone":
        Path(name).write_text("nonsense")
    status, out, err = command("inspect", name, "--json")
    assert (status, out, err.startswith(f"Error: {name}: "), cause in err) == (1, "", True, True)


def test_names_stay_text(command):
    save("[bold]\x1b[2J{0}", "mug", 2)
    save("灯", "lamp", 2)
    out = command("inspect", "data")[1]
    assert ("[bold]\\x1b[2J{0}" in out, "灯" in out, "\x1b" in out) == (True, True, False)


def test_names_that_the_output_cannot_encode(tmp_path):
    write(path := tmp_path / "a.csv", pw.Cloud(np.eye(3)), np.array(["灯", "a", "b"]))
    line, windows = [sys.executable, "-m", "pointweave", "inspect", path], {"PYTHONIOENCODING": "cp1252"}
    assert b"No problems found." in subprocess.check_output(line, env=os.environ | windows)
