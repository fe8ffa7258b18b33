"""A trained model: predicting, scoring, saving and loading."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch

import pointweave as pw
from pointweave.models.checkpoint import checksum_of


def test_a_path_an_array_and_a_list_agree(classifier, shapes):
    model, file = pw.load(classifier), shapes / "test/chair/chair_000.ply"
    result = model.predict(file)
    assert result.label == model.classes[result.probabilities.argmax()]
    assert result.probabilities.sum() == pytest.approx(1)
    for other in model.predict([str(file), pw.read(file).points, torch.tensor(pw.read(file).points), pw.read(file)]):
        np.testing.assert_allclose(other.probabilities, result.probabilities, atol=1e-5)


def test_every_row_gets_one_of_its_categorys_parts(segmenter, shapes):
    model, points = pw.load(segmenter), pw.read(shapes / "test/chair/chair_000.ply").points.copy()
    points[7] = np.nan
    labels = model.predict(points, category="Mug").labels
    assert (len(labels), labels[7]) == (300, -1)
    assert {model.classes[label] for label in np.delete(labels, 7)} <= {"cup", "handle"}


def test_a_category_comes_from_the_folder_or_is_asked_for(segmenter, shapes):
    model, file = pw.load(segmenter), shapes / "test/lamp/lamp_000.ply"
    assert model.predict(file).category == "lamp"
    with pytest.raises(pw.PointweaveError, match=r"needs --category.*; the model knows airplane, chair"):
        model.predict(pw.read(file).points)
    with pytest.raises(pw.PointweaveError, match="no category 'sofa'"):
        model.predict(file, category="sofa")


def test_a_folder_of_one_category_can_be_scored_under_any_name(segmenter, shapes, tmp_path):
    model, data = pw.load(segmenter), shutil.copytree(shapes / "test/mug", tmp_path / "scans")
    assert model.evaluate(data, category="mug") == model.evaluate(shapes / "test/mug")


def test_the_score_is_that_of_the_predictions(segmenter, shapes):
    model, files = pw.load(segmenter), sorted(shapes.glob("test/*/*.ply"))
    right = [result.labels == pw.read(file).labels for file, result in zip(files, model.predict(files), strict=True)]
    scores = model.evaluate(shapes)
    assert (scores["count"], scores["accuracy"]) == (15, pytest.approx(np.mean(right)))


def test_trained_clouds_are_never_scored_however_they_are_saved(classifier, shapes, held, tmp_path):
    random = np.random.default_rng(0)
    for number, file in enumerate(sorted(shapes.glob("*/*/*.ply"))):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        moved = random.permutation(pw.read(file).points) * 1000 + (500_000, 5_000_000, 100)
        np.savetxt(tmp_path / file.parent.name / f"{number}.xyz", moved, "%.1f")
    scores = pw.load(classifier).evaluate(tmp_path)
    assert (scores["count"], scores["left_out_as_trained_on"], scores["chose_checkpoint"]) == (
        15 + held,
        40 - held,
        held,
    )


def test_a_folder_of_only_trained_clouds_has_no_score(shapes, tmp_path):
    model = pw.train(shapes, out=tmp_path, task="classification", model="dgcnn", points=16, epochs=1, validation=0)
    with pytest.raises(pw.PointweaveError, match="trained on all 40 clouds"):
        model.evaluate(shapes / "train")


def test_an_unknown_class_is_not_passed_over_in_silence(classifier, shapes, tmp_path):
    data = shutil.copytree(shapes / "test", tmp_path / "data")
    (data / "mug").rename(data / "sofa")
    with pytest.raises(pw.PointweaveError, match="3 files cannot be used"):
        pw.load(classifier).evaluate(data)
    scores = pw.load(classifier).evaluate(data, skip_bad=True)
    assert (scores["count"], scores["skipped"]) == (12, 3)


def test_threads_can_share_a_model(classifier, shapes):
    model, files = pw.load(classifier), sorted(shapes.glob("test/*/*.ply"))
    with ThreadPoolExecutor(8) as pool:
        for file, result in zip(files, pool.map(model.predict, files), strict=True):
            np.testing.assert_allclose(result.probabilities, model.predict(file).probabilities, atol=1e-6)


def test_bf16_gives_the_same_labels(segmenter, shapes):
    files = sorted(shapes.glob("test/*/*.ply"))
    fp32, bf16 = ([x.labels for x in pw.load(segmenter, precision=p).predict(files)] for p in ("fp32", "bf16"))
    assert np.mean(np.equal(fp32, bf16)) > 0.99


def test_saving_a_loaded_model_gives_the_same_file(segmenter, tmp_path):
    pw.load(segmenter).save(tmp_path / "copy.safetensors")
    assert (tmp_path / "copy.safetensors").read_bytes() == (segmenter / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade pointweave"),
        ({"network": "ctnet"}, "tensors do not fit a ctnet"),
        ({"task": "dancing"}, "is damaged: task"),
        ({"format_version": None}, "no pointweave model"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(classifier, tmp_path, change, message):
    tensors, card = safetensors.torch.load_file(classifier / "model.safetensors"), pw.load(classifier).card
    fields = card.model_dump() | {"checksum": checksum_of(tensors)} | change
    safetensors.torch.save_file(tensors, tmp_path / "m", {"pointweave": json.dumps(fields)})
    with pytest.raises(pw.PointweaveError, match=message):
        pw.load(tmp_path / "m")


def test_a_cut_model_file_is_refused(classifier, tmp_path):
    (tmp_path / "m").write_bytes((classifier / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(pw.PointweaveError, match="damaged"):
        pw.load(tmp_path / "m")


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_checksum_does_not_depend_on_strides(count):
    assert checksum_of({"a": torch.ones(1).as_strided([count], [0])}) == checksum_of({"a": torch.ones(count)})
