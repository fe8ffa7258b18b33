"""Voting, robustness, reports and features, through the model that users hold."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch

import pointweave as pw
from pointweave.evaluation.corruptions import CORRUPTIONS, Subject
from pointweave.inference import predictor
from pointweave.sampling.preparing import prepare


def test_part_scores_are_those_worked_out_from_the_labels_at_any_batch_size(segmenter, shapes, monkeypatch):
    model, ious = pw.load(segmenter), {}
    for file in sorted((shapes / "test").rglob("*.ply")):
        truth, found, kind = pw.read(file).labels, model.predict(file).labels, file.parent.name
        parts = [model.card.vocabulary.labels[part] for part in model.card.vocabulary.categories[kind]]
        overlaps = [(sum((truth == part) & (found == part)), sum((truth == part) | (found == part))) for part in parts]
        ious.setdefault(kind, []).append(np.mean([both / either if either else 1 for both, either in overlaps]))
    for batch_points in 1, 1000, 10**6:
        monkeypatch.setattr(predictor, "_BATCH_POINTS", batch_points)
        scores = model.evaluate(shapes)
        assert scores["instance_miou"] == pytest.approx(np.mean(list(ious.values())), abs=1e-3)
        assert scores["category_miou"] == pytest.approx({kind: np.mean(own) for kind, own in ious.items()}, abs=3e-3)


def test_the_multi_scale_test_averages_five_sizes(classifier, shapes):
    model, cloud = pw.load(classifier), pw.read(shapes / "test/mug/mug_000.ply")
    view = prepare(cloud, model.card.preprocessing, "").subset[:128]
    with torch.no_grad():
        logits = model.network(torch.stack([view * size for size in (0.8, 0.9, 1.0, 1.1, 1.2)]))
    wanted = (logits / model.card.temperature).softmax(1).mean(0)
    np.testing.assert_allclose(model.predict(cloud, multi_scale=True).probabilities, wanted, atol=1e-3)


def test_votes_differ_from_one_pass_repeat_exactly_and_keep_each_points_place(segmenter, shapes):
    model, file = pw.load(segmenter), shapes / "test/chair/chair_000.ply"
    once, voted, again = (model.predict(file, votes=votes) for votes in (1, 3, 3))
    assert np.array_equal(voted.confidence, again.confidence)
    assert not np.array_equal(voted.confidence, once.confidence)
    assert (voted.labels == once.labels).mean() > 0.85
    with pytest.raises(pw.PointweaveError, match="votes must be"):
        model.predict(file, votes=0)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("drop_anywhere", (768, 256)),
        ("drop_patches", (924, 524)),
        ("add_anywhere", (1034, 1074)),
        ("add_patches", (1124, 1524)),
    ],
)
def test_corruptions_have_their_defined_sizes_and_say_where_rows_came_from(name, counts):
    view = torch.rand(1024, 4) - 0.5
    for level, count in zip((0, 4), counts, strict=True):
        changed, origins = CORRUPTIONS[name](Subject(view, level, False, np.random.default_rng(0)))
        assert (len(changed), int((origins < 0).sum())) == (count, max(count - 1024, 0))
        assert torch.equal(changed[origins >= 0], view[origins[origins >= 0]])


def test_corruptions_move_points_as_far_as_defined():
    def worst(name, view):
        return torch.stack(
            [CORRUPTIONS[name](Subject(view, 4, False, np.random.default_rng(n)))[0] for n in range(200)]
        )

    assert worst("jitter", torch.zeros(50, 3)).std() == pytest.approx(0.05, rel=0.03)
    assert worst("scale", torch.ones(1, 3)).aminmax() == pytest.approx((0.5, 2), abs=0.02)
    turns = worst("rotate", torch.eye(3))
    torch.testing.assert_close(turns.det(), torch.ones(200), atol=1e-3, rtol=0)
    assert turns[:, 0, 2].abs().max() == pytest.approx(0.5, abs=0.02)  # The sine of the middle angle.


@pytest.mark.parametrize("kind", ["classifier", pytest.param("segmenter", marks=pytest.mark.slow)])
def test_eval_reports_robustness(command, request, shapes, tmp_path, kind):
    run = request.getfixturevalue(kind)
    scores = json.loads(command("eval", run, shapes, "--robustness", "--json", "--report", "new/page.html")[1])
    found = scores["robustness"]
    assert [len(levels) for levels in found["corruptions"].values()] == [5] * 12
    assert found["clean"] == pytest.approx(scores[found["metric"]], abs=0.15)
    assert max(found["mean"], found["scan_mean"]) < found["clean"]
    assert found["mean"] == pytest.approx(np.mean(list(found["corruptions"].values())[:7]))
    assert "obustness" in (tmp_path / "new/page.html").read_text()


def test_runs_and_predictions_have_reports_that_replace_no_input(command, segmenter, shapes, tmp_path):
    assert "mug" in (segmenter / "report.html").read_text()
    assert '<a href="#files">' in (segmenter / "report.html").read_text().partition('id="confusion"')[2]
    assert command("predict", segmenter, shapes / "test/lamp", "gone.ply", "--report", "page.html")[0] == 1
    page = (tmp_path / "page.html").read_text()
    assert all(words in page for words in ("lamp_002.ply", "lamp_002_labelled.ply", "gone.ply", "No such file"))
    assert command("eval", segmenter, shapes, "--report", "page.html")[0] == 0
    assert '<a href="#files">' in (tmp_path / "page.html").read_text().partition('id="confusion"')[2]
    (tmp_path / "index.html").write_text("mine")
    assert "is no page of pointweave's" in command("eval", segmenter, shapes, "--report", "index.html")[2]
    assert "must end in .html" in command("predict", segmenter, "--report", "a.ply", shapes / "test/lamp")[2]


def test_shape_features_find_the_same_class(classifier, shapes):
    files = sorted((shapes / "test").rglob("*.ply"))
    features = torch.tensor(np.array([one.shape for one in pw.load(classifier).embed(files)]))
    nearest = torch.cdist(features, features).fill_diagonal_(torch.inf).argmin(1)
    assert np.mean([file.parent == files[i].parent for file, i in zip(files, nearest, strict=True)]) > 0.7


@pytest.mark.parametrize("kind", ["classifier", "segmenter"])
def test_point_features_follow_the_inputs_rows(request, shapes, kind):
    model, points = pw.load(request.getfixturevalue(kind)), pw.read(shapes / "test/mug/mug_000.ply").points.copy()
    points[5] = np.nan
    forwards, backwards = (model.embed(x, category="mug").points for x in (points, points[::-1]))
    np.testing.assert_array_equal(forwards, backwards[::-1])
    assert np.isnan(forwards).any(1).tolist() == [row == 5 for row in range(300)]


def test_half_precision_halves_the_file_and_keeps_the_answers(classifier, shapes, tmp_path):
    model, file = pw.load(classifier), shapes / "test/mug/mug_000.ply"
    model.save(small := tmp_path / "small.safetensors", half=True)
    assert small.stat().st_size < 0.52 * (classifier / "model.safetensors").stat().st_size
    np.testing.assert_allclose(pw.load(small).predict(file).probabilities, model.predict(file).probabilities, atol=0.02)


@pytest.mark.parametrize("kind", ["classifier", "segmenter"])
def test_eight_threads_get_the_answers_that_one_does(request, shapes, kind):
    model, files = pw.load(request.getfixturevalue(kind)), sorted((shapes / "test").rglob("*.ply")) * 3
    with ThreadPoolExecutor(8) as pool:
        for together, alone in zip(pool.map(model.predict, files), map(model.predict, files), strict=True):
            np.testing.assert_allclose(together.confidence, alone.confidence, atol=1e-5)


@pytest.mark.slow
def test_memory_is_flat_over_many_calls(segmenter, tries):
    model, random = pw.load(segmenter), np.random.default_rng(0)

    def memory_after(calls):
        for _ in range(calls):
            model.predict(random.normal(size=(random.integers(20, 128), 3)), category="mug")
        gc.collect()
        return psutil.Process().memory_info().rss

    assert -memory_after(100) + memory_after(500 * len(tries)) < 8e6
