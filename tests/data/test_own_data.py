"""Data as users hold it: arrays, one file of many clouds, or a flat folder with a table."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import pointweave as pw
from pointweave.data.dataset import open_dataset

TINY = {"branches": "transformer", "width": 32, "points": 32, "epochs": 15, "batch_size": 8, "progress": False}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rods_and_plates(seed, count=16):
    labels = np.resize([2, 10], count)
    sides = np.where(labels[:, None] == 2, [0.1, 0.1, 1], [1, 1, 0.1])
    return np.random.default_rng(seed).uniform(-1, 1, (count, 64, 3)) * sides[:, None], labels


@pytest.mark.parametrize("form", [np.asarray, torch.tensor, list])
def test_arrays_of_classes(form):
    clouds, labels = rods_and_plates(0)
    model = pw.train(pw.dataset(form(clouds), form(labels)), **TINY)
    assert model.classes == ["2", "10"]
    assert model.evaluate(pw.dataset(*rods_and_plates(1)))["accuracy"] == 1
    assert model.evaluate(pw.dataset(clouds, labels))["left_out_as_trained_on"] >= 12


def test_clouds_of_unequal_size_with_a_word_for_each_point():
    clouds = [cloud[: 40 + number] for number, cloud in enumerate(rods_and_plates(0, 24)[0][::2])]
    labels = [["top" if z > 0 else "foot" for z in cloud[:, 2]] for cloud in clouds]
    model = pw.train(pw.dataset(clouds[2:], labels[2:]), **TINY)
    assert (model.predict(clouds[0]).labels == labels[0]).mean() > 0.8


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([1], "as many labels"),
        ([0.5, 1], "neither whole"),
        ([[1, 2], [1, 2]], "labels of shape"),
        ([1, -1], "no label"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, cause):
    with pytest.raises(pw.PointweaveError, match=cause):
        pw.dataset(np.ones((2, 5, 3)), labels)


def test_a_file_of_many_clouds(command):
    clouds, labels = rods_and_plates(0)
    np.savez("train.npz", points=clouds, labels=labels)
    with h5py.File("test.h5", "w") as file:
        file["data"], file["label"] = rods_and_plates(1)[0], labels[:, None]
    pw.train("train.npz", **TINY)
    assert json.loads(command("eval", "runs/train", "test.h5", "--json")[1])["accuracy"] == 1
    np.savez("parts.npz", data=clouds, label=labels, pid=(clouds[..., 2] > 0) + labels[:, None])
    report = json.loads(command("inspect", "parts.npz", "--json")[1])
    assert (report["task"], list(report["classes"]), len(report["parts"])) == ("segmentation", ["10", "2"], 4)


def flat_folder(name, text, encoding="utf-8"):
    for stem in "a", "b", "Ç d":
        np.save(f"{stem}.npy", np.eye(3))
    Path(name).write_text(text, encoding)
    return {entry.path.stem: entry.group for entry in open_dataset(".").entries}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "file,label\na.npy,oak\nb.npy,Scots pine\nÇ d.npy,oak\n"),
        ("labels.txt", 'a oak\nb "Scots pine"\n"Ç d" oak\n'),
        (
            "plot 7.CSV",
            "Plot 7;;\n\nSpecies;Height;Scan\noak;3,5;A.NPY\n;;\nScots pine;2;./b.npy\nOak;1;ç d\nfir;1;gone\n",
        ),
    ],
)
def test_a_flat_folder_with_a_table(name, text):
    assert flat_folder(name, text, "utf-16") == {"a": "oak", "b": "Scots pine", "Ç d": "oak"}


def test_a_table_about_something_else_is_passed_over():
    assert set(flat_folder("notes.csv", "file,scanner\na,P40\nb,P50\n").values()) == {None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,oak\nb,fir\n", "no label for Ç d"),
        ("a,oak\na,fir\n", "two labels"),
        ("a,oak,tall\n", "which column"),
        ("file,split\na,train\n", "which column"),
    ],
)
def test_an_unclear_table_is_refused(text, cause):
    with pytest.raises(pw.PointweaveError, match=f"labels.csv: .*{cause}"):
        flat_folder("labels.csv", text)
