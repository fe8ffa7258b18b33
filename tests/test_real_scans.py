"""Scans as they really come: strays, other frames and units, placeholders, and small parts."""

import json
from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh

import pointweave as pw
from pointweave.data.shapes import make_shape
from pointweave.io import write

TINY = {"branches": "transformer", "width": 32, "points": 32, "precision": "fp32", "progress": False, "epochs": 1}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_las(path, points, classes, withheld=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    las = laspy.create(point_format=6)
    las.header.scales = [1e-4] * 3
    las.x, las.y, las.z = points.T
    las.classification, las.withheld = (np.broadcast_to(x, len(points)).astype(np.uint8) for x in (classes, withheld))
    las.write(path)
    return path


def test_strays_get_a_label_and_rows_of_zeros_get_none(segmenter, random):
    points, model = make_shape("chair", random, 500).points + 8, pw.load(segmenter)
    dirty = np.r_[points, [[20, 8, 8], [3e38, 0, 0]], np.zeros((700, 3))]
    for source in dirty, pw.Cloud(dirty):
        labels = model.predict(source, category="chair").labels
        np.testing.assert_array_equal(labels[:500], model.predict(points, category="chair").labels)
        assert (labels[500:502] >= 0).all() and (labels[502:] == -1).all()


def test_withheld_and_noise_points_are_no_part_of_the_shape(random):
    points, noise = make_shape("lamp", random, 500).points, random.uniform(-1, 1, (300, 3))
    classes, withheld = np.repeat([1, 7, 18, 1], [500, 100, 100, 100]), np.arange(800) >= 700
    files = save_las("clean.las", points, 1), save_las("dirty.las", np.r_[points, noise], classes, withheld)
    np.testing.assert_array_equal(*(result.probabilities for result in pw.load("modelnet40").predict(files)))


@pytest.mark.parametrize(
    ("names", "learnt"),
    [
        (None, [2, 5, 6]),
        ({"rest": 0, "wire": 7}, [0, 2, 5, 6, 7]),
        ({"tall": [6, 5], "Unlabeled": 18}, [2, 6]),
        ({"unlabelled": [2]}, [5, 6]),
        ({"2": "unlabelled", "5": "tree"}, [5, 6]),
    ],
)
def test_labels_json_says_which_ids_are_learnt_and_scored(random, names, learnt):
    for path in "data/train/a.las", "data/train/b.las", "data/test/c.las":
        save_las(path, random.random((600, 3)), np.resize([0, 2, 5, 6, 7, 18], 600))
    if names:
        Path("data/labels.json").write_text(json.dumps(names))
    model = pw.train("data", **TINY)
    assert list(model.card.vocabulary.labels) == learnt
    for data in "data", "data/test":  # The second has no labels.json, so the model must remember.
        scored = sum(sum(row.values()) for row in model.evaluate(data)["confusion"].values())
        assert scored == 100 * (len(learnt) + ("tall" in (names or {})))


def test_gltf_is_y_up_unless_told_otherwise(random):
    cone, model = trimesh.creation.cone(radius=0.3, height=0.8), pw.load("modelnet40")
    cone.export("wrong.glb")
    cone.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0])).export("right.glb")
    assert model.predict("right.glb").label == model.predict("wrong.glb", up="z").label == "cone"
    assert model.predict("wrong.glb").label != "cone"


@pytest.mark.parametrize(
    ("up", "axes", "signs"),
    [("-y", [0, 2, 1], [1, -1, 1]), ("-x", [2, 1, 0], [-1, 1, 1]), ("-z", [0, 1, 2], [1, -1, -1])],
)
def test_an_axis_may_point_down(command, classifier, random, up, axes, signs):
    points = make_shape("lamp", random, 300).points
    np.save("lying.npy", points[:, axes] * signs)
    _, out, _ = command("predict", classifier, "lying.npy", "--up", up, "--json")
    assert json.loads(out)["confidence"] == pytest.approx(pw.load(classifier).predict(points).confidence, abs=1e-5)


@pytest.mark.parametrize("header", ["lon,lat,h", "X (ft),Y (ft),Z (m)"])
def test_degrees_and_mixed_units_are_seen_as_lengths_and_written_back(segmenter, random, header):
    points, model = make_shape("chair", random, 400).points, pw.load(segmenter)
    stored = points / [78_847, 111_132, 1] + [10, 45, 200] if "lon" in header else points / [0.3048, 0.3048, 1]
    np.savetxt("scan.csv", stored, delimiter=",", header=header, comments="")
    result = model.predict("scan.csv", category="chair")
    assert (result.labels == model.predict(points, category="chair").labels).mean() > 0.95
    result.save("out.csv")
    np.testing.assert_array_equal(pw.read("out.csv").points, stored)


def test_a_model_that_goes_by_size_converts_declared_units(random):
    def save(path, points, unit):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, points, delimiter=",", header=f"x ({unit}),y ({unit}),z ({unit})", comments="")
        return path

    for number in range(6):
        save(f"data/{number % 2}/{number}.csv", random.random((50, 3)) * (1 + number % 2), "m")
    model, points = pw.train("data", keep_scale=True, **TINY), random.random((50, 3))
    metres, feet, larger = model.predict([points, save("feet.csv", points / 0.3048, "ft"), points / 0.3048])
    assert feet.confidence == pytest.approx(metres.confidence, abs=1e-5) != larger.confidence


@pytest.mark.parametrize(("learnt", "given"), [(1, 255), (255, 1), (255, 65535)])
def test_intensity_on_another_scale_is_refused_with_both_ranges(random, learnt, given):
    def cloud(level):
        return pw.Cloud(random.random((50, 3)), intensity=random.uniform(0.8, 1.2, 50) * level)

    for number in range(8):
        write(f"data/{number % 2}/{number}.ply", cloud(learnt * (0.2, 0.8)[number % 2]))
    model = pw.train("data", features="intensity", **TINY)
    assert model.predict(cloud(learnt * 0.1)).label
    for level in 0.2, 0.8:
        with pytest.raises(pw.PointweaveError, match=r"intensity runs from .* learnt intensity from 0 to"):
            model.predict(cloud(given * level))
    write("data/1/odd.ply", cloud(given * 0.8))
    with pytest.raises(pw.PointweaveError, match=r"odd\.ply: its intensity .* one scale"):
        pw.train("data", out="mixed", features="intensity", **TINY)


@pytest.mark.slow
def test_a_thin_pipe_on_a_large_scan_is_learnt(random):
    def scan():
        along, around = random.uniform(0, 1.5, 200), random.uniform(0, 7, 200)
        pipe = np.c_[along, 0.02 * np.cos(around), 0.02 * np.sin(around)] + [*random.uniform(-3, 3, 2), 0.1]
        wall = np.c_[random.uniform(-5, 5, (40_000, 2)), random.normal(0, 0.002, 40_000)]
        return pw.Cloud(np.r_[wall, pipe], labels=np.repeat([0, 1], [40_000, 200]))

    for number in range(10):
        write(f"data/{'train' if number else 'test'}/{number}.ply", scan())
    model = pw.train("data", recipe="fast", points=256, epochs=25, validation=0, progress=False)
    assert model.card.preprocessing.detail and model.evaluate("data")["part_iou"]["1"] > 0.5


def test_reported_files_give_their_labels_and_layouts(shared, command, classifier):
    reported = shared / "formats/reported"
    assert [
        result.label
        for result in pw.load(classifier).predict([reported / "no_return_zeros.pcd", reported / "degrees.las"])
    ] == ["chair"] * 2
    report = json.loads(command("inspect", reported / "pointcept", "--json")[1])
    assert (report["clouds"], report["task"], list(report["parts"])) == (6, "segmentation", ["1", "2", "3"])
