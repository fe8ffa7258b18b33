"""Choosing clouds to label and to check."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pointweave.suggestion.choosing import _directions, doubtful, representatives


def clusters(sizes):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return (np.eye(16)[labels] + random.normal(0, 0.1, (len(labels), 16))).astype(np.float32), labels


@pytest.mark.parametrize("known", [0, 12])
def test_each_pick_raises_the_likeness_most(known):
    features = np.random.default_rng(0).normal(size=(60, 8))
    x = _directions(features)
    chosen = list(range(known))
    for pick, _ in representatives(features, known, 9):
        totals = [(x[known:] @ x[[*chosen, row]].T).max(1).clip(0).sum() for row in range(known, 60)]
        assert totals[pick] == pytest.approx(max(totals))
        chosen.append(known + pick)


def test_picks_cover_the_kinds_that_have_no_label_yet():
    features, labels = clusters([10, 20, 12, 5])
    picks = representatives(features, 10, 3)
    assert [(labels[10 + place], size) for place, size in picks] == [(1, 20), (2, 12), (3, 5)]
    assert sorted(place for place, _ in representatives(np.ones((3, 4)), 0, 10)) == [0, 1, 2]


def test_only_wrong_labels_are_doubted():
    features, labels = clusters([20, 20, 20, 1])
    labels[[3, 45]] = 1
    assert sorted(doubtful(features, list(map(str, labels)))) == [(3, "0"), (45, "2")]


def test_the_command_picks_each_kind_and_finds_a_misfiled_cloud(command, shapes, classifier):
    shutil.copytree(shapes / "train", "labelled")
    shutil.move("labelled/mug/mug_000.ply", "labelled/chair")
    shutil.copytree(shapes / "test", "new")
    Path("new/bad.ply").write_text("ply")
    status, _, error = command("suggest", "new", "--model", classifier)
    assert (status, "bad.ply" in error) == (1, True)
    found = json.loads(command("suggest", "new", "--model", classifier, "--count", 5, "--skip-bad", "--json")[1])
    assert len({Path(one["file"]).parent for one in found["to_label"]}) >= 4
    text = command("suggest", "--labelled", "labelled", "--model", classifier)[1]
    assert "mug_000.ply: is labelled chair, but looks like mug" in text
    assert "nothing to choose from" in command("suggest")[2]
