"""Every table and figure, end to end on tiny generated data."""

import json
import shutil
from statistics import stdev

import pytest
from matplotlib.image import imread

from pointweave.data.shapes import write_shapes
from pointweave.reproduction import experiment, trial
from pointweave.reproduction.tables import all_tables

BUDGET = "--epochs", 1, "--points", 16
QUICK = "ct-table2", "ct-figure4", "tce-table6", "tce-figure4", "tce-figure5"  # One of each kind.


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_shapes(folder := tmp_path_factory.mktemp("tiny"), {"train": 1, "test": 2}, points=40)
    return folder


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("reproduce")


def test_the_list_has_every_table_and_figure_of_results(command):
    names = [line.split()[0] for line in command("reproduce")[1].splitlines()]
    tables = [f"{paper}-table{n}" for paper, count in [("ct", 5), ("tce", 6)] for n in range(1, count + 1)]
    assert sorted(names) == sorted([*tables, "ct-figure4", "tce-figure4", "tce-figure5", "tce-transplant"])


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in all_tables()])
def test_it_runs(command, data, out, name, monkeypatch):
    monkeypatch.setattr(experiment.Experiment, "seconds_left", lambda self: 0)  # Timing each row would be most of it.
    status, text, errors = command("reproduce", name, "--data", data, "--out", out, *BUDGET)
    assert status == 0, errors
    table, result = all_tables()[name], json.loads((out / f"{name}-{data.name}.json").read_text())
    assert [line["name"] for line in result["lines"]] == [row.name for row in table.rows]
    assert all(row.name in text for row in table.rows)
    assert "Not comparable" in text
    assert "epochs is 1, not 2" in text
    assert len(result["lines"][0]["by_category"]) == (5 if table.categories else 0)
    assert (imread(result["figure"]).std() > 0.01) if table.figure else result["figure"] is None


def test_it_estimates_first_averages_seeds_and_resumes(command, data, tmp_path, monkeypatch):
    folder = shutil.copytree(data, tmp_path / "data")
    arguments = "reproduce", "tce-figure4", "--data", folder, "--json", *BUDGET
    assert json.loads(command(*arguments, "--estimate", "--seeds", 100)[1])["seconds"] > 0
    assert not (tmp_path / "reproduce").exists()
    _, first, errors = command(*arguments)
    assert errors.index("will take about") < errors.index("Training")
    _, second, errors = command(*arguments, "--seeds", 2)
    one, two = (json.loads(text)["lines"][0]["cells"]["instance_miou"] for text in (first, second))
    assert errors.count("Training") == 1
    assert (two["values"][0], two["paper"], two["spread"]) == (one["mean"], 0.86, stdev(two["values"]))
    with monkeypatch.context() as patch:
        patch.delattr(trial, "train")
        assert command(*arguments, "--seeds", 2)[1] == second
    (folder / "test/mug/mug_000.ply").unlink()
    assert command(*arguments)[1] != first


@pytest.mark.parametrize(("scored", "count"), [("val split", 10), ("a fifth", 5)])
def test_data_without_a_test_split_gets_one(command, data, shapes, tmp_path, scored, count):
    folder = shutil.copytree(data, tmp_path / "data")
    (folder / "test").rename(folder / "val")
    source = folder if scored == "val split" else folder.with_name("loose")
    shutil.copytree(shapes / "test", folder.with_name("loose"))
    assert scored in command("reproduce", "tce-figure4", "--data", source, *BUDGET)[1]
    assert json.loads(next(tmp_path.rglob("scores-*.json")).read_text())["count"] == count


@pytest.mark.parametrize(("name", "tolerance"), [("ct-table5", 0.02), ("tce-table6", 0.03)])
def test_sizes_match_the_papers(command, name, tolerance):
    sizes = [
        line["cells"]["parameters"] for line in json.loads(command("reproduce", name, "--sizes", "--json")[1])["lines"]
    ]
    assert [size["mean"] for size in sizes] == pytest.approx([size["paper"] for size in sizes], rel=tolerance)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table9"], "choose from ct-table1"),
        (["ct-table5", "--width", 8], "sets --width itself"),
        (["ct-table3", "--sizes"], "has no sizes"),
        (["ct-table1", "--seeds", 0], "--seeds must be"),
        (["ct-table1", "--task", "segmentation"], "not about segmentation"),
    ],
)
def test_mistakes_are_named(command, arguments, message):
    status, _, errors = command("reproduce", *arguments)
    assert status == 1
    assert message in errors
