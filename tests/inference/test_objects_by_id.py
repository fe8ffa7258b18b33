"""Objects inside one file, tables of answers, and paths from standard input."""

import csv
import io
import json
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest

import pointweave as pw
from pointweave.cli import main
from pointweave.data.id_table import IdTable
from pointweave.io import write

KINDS = "airplane", "chair", "lamp", "mug", "table"
QUICK = {"model": "pointnet", "optimizer": "adamw", "points": 32, "epochs": 1, "progress": False}


@pytest.fixture(scope="module")
def yard(shapes, tmp_path_factory):
    """A shuffled LAZ file of the test shapes side by side, with ids from 1 and ground under id 0. Then their clouds."""
    clouds = [pw.read(file) for file in sorted(shapes.glob("test/*/*.ply"))]
    ground = np.random.default_rng(0).uniform(0, 9, (200, 3))
    parts = [ground, *(cloud.points + np.array([10 * n, 0, 0]) for n, cloud in enumerate(clouds))]
    ids = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    order = np.random.default_rng(0).permutation(len(ids))
    fields = {"treeID": ids, "kind": (ids + 2) // 3, "part": np.concatenate([[-1] * 200, *(c.labels for c in clouds)])}
    points = np.concatenate(parts)[order] + [5e5, 6e6, 0]
    path = tmp_path_factory.mktemp("yard") / "yard.laz"
    write(path, pw.Cloud(points, fields={name: own[order].astype(np.int32) for name, own in fields.items()}))
    return path, clouds


def rows_in(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_each_id_gets_the_answer_of_its_cloud_alone(command, classifier, yard):
    path, clouds = yard
    options = "--by", "treeid", "--no-object", 0, "--table", "trees.csv", "--json", "--report", "a.html"
    status, output, _ = command("predict", classifier, path, *options)
    whole, rows = pw.read(path), rows_in("trees.csv")
    ids = whole.fields["treeID"]
    wanted = pw.load(classifier).predict([whole.points[ids == n + 1] for n in range(len(clouds))])
    assert status == 0 and [row["label"] for row in rows] == [one.label for one in wanted]
    written = pw.read(json.loads(output)["output"])
    assert np.array_equal(written.points, whole.points) and np.array_equal(written.fields["treeID"], ids)
    assert np.array_equal(written.labels, np.array(["", *(one.label for one in wanted)])[ids])
    own = whole.points[ids == 4]
    found = [[float(rows[3][prefix + axis]) for axis in "xyz"] for prefix in ("", "size_")]
    assert np.allclose(found, [(own.min(0) + own.max(0)) / 2, np.ptp(own, axis=0)], rtol=0, atol=1e-4)
    assert (rows[3]["id"], rows[3]["points"]) == ("4", "300")


def test_a_declared_no_data_id_is_no_object(classifier, yard, tmp_path):
    las = laspy.read(yard[0])
    las.add_extra_dim(laspy.ExtraBytesParams("stem", "f8", no_data=[sys.float_info.max]))
    las.stem = np.where(las.treeID > 2, sys.float_info.max, las.treeID)
    las.write(tmp_path / "a.las")
    result = pw.load(classifier).predict_objects(tmp_path / "a.las", "stem")
    assert [one.id for one in result.objects] == [0, 1, 2]
    assert np.array_equal(result.confidence > 0, las.treeID <= 2)


def test_a_segmenter_labels_the_parts_of_each_object(segmenter, yard):
    model, whole = pw.load(segmenter), pw.read(yard[0])
    result = model.predict_objects(whole, "treeID", no_object=0, category="chair")
    is_own = whole.fields["treeID"] == 5
    assert np.array_equal(result.labels[is_own], model.predict(whole.points[is_own], category="chair").labels)
    assert (result.labels[whole.fields["treeID"] == 0] == -1).all()


def test_training_takes_the_commonest_label_and_writes_numbers_back(yard, tmp_path):
    ids = {"by": "treeID", "no_object": 0}
    model = pw.train(yard[0], out=tmp_path, label="kind", **ids, **QUICK)
    scores = model.evaluate(yard[0], **ids)
    assert model.classes == list("12345") and scores["count"] + scores["left_out_as_trained_on"] == 15
    assert set(model.predict_objects(yard[0], **ids).labels) <= {-1, 1, 2, 3, 4, 5}


@pytest.mark.filterwarnings("ignore:.*left out 1 object")
def test_parts_are_learnt_by_id_and_folds_hold_objects(yard, tmp_path):
    assert pw.train(yard[0], out=tmp_path / "a", by="treeID", task="segmentation", **QUICK).task == "segmentation"
    options = {
        "by": "treeID",
        "no_object": 0,
        "label": "kind",
        "optimizer": "adamw",
        "points": 32,
        "epochs": 1,
        "progress": False,
    }
    assert pw.compare(yard[0], models="pointnet", folds=2, out=tmp_path / "b", **options)[0]["count"] == 15


def test_a_table_gives_the_truth_and_objects_without_a_row_are_left_out(command, classifier, shapes, yard):
    Path("field.csv").write_text("treeID,species\n" + "".join(f"{n + 1},{KINDS[n // 3]}\n" for n in range(15)))
    _, output, errors = command("eval", classifier, yard[0], "--by", "treeID", "--classes", "field.csv", "--json")
    assert json.loads(output)["confusion"] == pw.load(classifier).evaluate(shapes)["confusion"]
    assert "left out 1 object with no label" in errors


@pytest.mark.parametrize(
    "text",
    [
        "treeID,species\n7,oak\n8,red pine\n9,\n",
        "Tree ID survey, 2024\n\nHeight;SPECIES;Tree ID\n8;oak;7,0\n\n7;red pine;008\n7;NA;9\n",
        "id\tBaumart\r\n7\t oak \r\n8\tred pine\r\n",
        "file,id,label,confidence\nplots/a.laz,7,oak,1\nb.laz,7,ash,1\nA,8,red pine,1\n",
    ],
)
def test_a_table_of_ids_as_people_save_it(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text, "utf-16")
    table = IdTable(path, "treeID", None)
    assert [table.class_of(Path("a.laz"), id_) for id_ in (7, 8, 9)] == ["oak", "red pine", None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("7,oak\n8,ash\n", "needs a column"), ("id,a,b\n7,oak,x\n", "which column"), ("id,a\n7,x\n7,y\n", "two classes")],
)
def test_an_unclear_table_of_ids_is_refused(text, cause, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(pw.PointweaveError, match=cause):
        IdTable(path, "treeID", None)


@pytest.mark.parametrize(
    ("options", "cause"), [(["--by", "stem"], "has no field 'stem'"), (["--no-object", 0], "needs --by")]
)
def test_a_mistake_with_ids_is_named(command, classifier, yard, options, cause):
    status, _, errors = command("predict", classifier, yard[0], *options)
    assert status == 1 and cause in errors


def test_a_table_keeps_text_as_text_lists_failures_and_replaces_only_its_like(command, classifier, shapes):
    Path("=a,b.ply").write_bytes((shapes / "test/mug/mug_000.ply").read_bytes())
    Path("mine.csv").write_text("1,2,3\n")
    arguments = "predict", classifier, "=a,b.ply", "gone.ply", "--table"
    command(*arguments, "a.csv")
    rows = {row["file"]: row for row in rows_in("a.csv")}
    assert rows["'=a,b.ply"]["label"] in KINDS and rows["gone.ply"]["error"]
    assert "--overwrite" in command(*arguments, "a.csv")[2]
    assert "exists" not in command(*arguments, "a.csv", "--overwrite")[2]
    assert "choose another" in command(*arguments, "mine.csv", "--overwrite")[2]
    assert Path("mine.csv").read_text() == "1,2,3\n"


def test_each_piped_path_is_answered_before_the_next_is_read(classifier, shapes, monkeypatch):
    mug, output, answered = str(shapes / "test/mug/mug_000.ply"), io.StringIO(), []

    def lines():
        for line in f"{mug}\r\n", "gone.ply\n", "\n", mug:
            yield line.encode()
            answered.append(output.getvalue().count("\n"))

    monkeypatch.setattr(sys, "stdin", type("Pipe", (), {"buffer": lines()}))
    monkeypatch.setattr(sys, "stdout", output)
    assert main(["predict", str(classifier), "-", "--json"]) == 1
    first, failed, again = map(json.loads, output.getvalue().splitlines())
    assert answered == [1, 2, 2, 3] and first == again and first["label"] in KINDS and "gone.ply" in failed["error"]
