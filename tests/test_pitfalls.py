"""Faults that users of other point-cloud libraries report, each with the right value, through the public interface."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh

import pointweave as pw
from pointweave.config import Recipe
from pointweave.config.terms import MAX_CLASSES
from pointweave.data.shapes import make_shape
from pointweave.io import MAX_POINTS, sample_surface, write
from pointweave.sampling.augmentation import augment

# At these sizes, Muon would take most of the time.
QUICK = {"model": "dgcnn", "optimizer": "adamw", "points": 32, "batch_size": 8, "precision": "fp32", "progress": False}
PARTWISE = QUICK | {"model": "ctnet", "points": 64}
SURVEY = np.array([500_000, 5_000_000, 100])


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def box(random, sides=(1, 1, 1), points=64):
    return random.uniform(-0.5, 0.5, (points, 3)) * sides


def save_classes(makers, root="data", **counts):
    """`counts[split]` clouds from each maker. A maker gives points or a `Cloud`."""
    for split, count in (counts or {"train": 8, "test": 4}).items():
        for name, make in makers.items():
            for number in range(count):
                cloud = make()
                write(f"{root}/{split}/{name}/{number}.ply", cloud if isinstance(cloud, pw.Cloud) else pw.Cloud(cloud))
    return root


def rods_and_plates(random):
    return {"rod": lambda: box(random, (0.1, 0.1, 1)), "plate": lambda: box(random, (1, 1, 0.1))}


def mushroom(random, points=64):
    """Points, and for each whether it is in the cap and not the stem."""
    in_cap = random.permutation(points) % 2 == 0
    cap, stem = box(random, (1, 1, 0.1), points), box(random, (0.1, 0.1, 0.8), points)
    return np.where(in_cap[:, None], cap + np.array([0, 0, 0.6]), stem), in_cap


def in_a_new_process(*arguments, **environment):
    """The command's standard output, and its peak memory in bytes where the system tells."""
    script = """
import pathlib, sys
from pointweave.cli import main
assert main(sys.argv[1:]) == 0
status = pathlib.Path("/proc/self/status")
print(status.read_text().split("VmHWM:")[1].split()[0] if status.exists() else 0)
"""
    line = [sys.executable, "-c", script, *map(str, arguments)]
    *out, peak = subprocess.check_output(line, text=True, env=os.environ | environment).splitlines()
    return "\n".join(out), int(peak) * 1024


# Answers that must not change


def test_a_model_file_and_a_cloud_are_enough_and_another_process_agrees(classifier, shapes):
    shutil.copyfile(classifier / "model.safetensors", "m.safetensors")
    np.savetxt("scan.xyz", pw.read(shapes / "test/airplane/airplane_000.ply").points)
    first, second = (pw.load("m.safetensors").predict("scan.xyz") for _ in range(2))
    out, _ = in_a_new_process("predict", "m.safetensors", "scan.xyz", "--json", PATH="")  # So, with no compiler.
    answer = {"label": "airplane", "confidence": pytest.approx(first.confidence), "unfamiliar": first.unfamiliar}
    assert json.loads(out) == {"file": "scan.xyz"} | answer
    np.testing.assert_array_equal(first.probabilities, second.probabilities)


def test_the_batch_does_not_matter(classifier, segmenter, shapes):
    file, *others = sorted(shapes.glob("test/*/*.ply"))[::2][:7]
    classify, segment = pw.load(classifier).predict, pw.load(segmenter).predict
    alone, parts = classify(file), segment(file)
    for place in range(7):
        batch = [*others[:place], file, *others[place:]]
        assert classify(batch)[place].label == alone.label
        assert np.median(abs(classify(batch)[place].probabilities - alone.probabilities)) < 1e-5
        assert np.median(abs(segment(batch)[place].confidence - parts.confidence)) < 1e-5


@pytest.mark.parametrize("kind", ["sparse", "dense", "grid"])
def test_point_order_does_not_matter(classifier, segmenter, random, kind):
    points = make_shape("chair", random, 300 if kind == "sparse" else 6000).points
    if kind == "grid":
        points = np.indices((20, 20, 15)).reshape(3, -1).T.astype(float)
    classify, segment = pw.load(classifier).predict, pw.load(segmenter).predict
    probabilities, labels = classify(points).probabilities, segment(points, category="chair").labels
    for order in random.permutation(len(points)), points[:, 2].argsort(), np.arange(len(points))[::-1]:
        np.testing.assert_array_equal(classify(points[order]).probabilities, probabilities)
        np.testing.assert_array_equal(segment(points[order], category="chair").labels, labels[order])


@pytest.mark.parametrize("count", [300, 6000])
def test_repeated_points_count_once(classifier, segmenter, random, count):
    """As in the corners of an STL file's triangles, or in a cloud padded to a fixed length."""
    points = make_shape("chair", random, count).points
    rows = np.arange(count).repeat(random.integers(1, 12, count))
    classify, segment = pw.load(classifier).predict, pw.load(segmenter).predict
    np.testing.assert_array_equal(classify(points[rows]).probabilities, classify(points).probabilities)
    labels = segment(points, category="chair").labels
    np.testing.assert_array_equal(segment(points[rows], category="chair").labels, labels[rows])


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".csv", ".npy"])
def test_survey_coordinates_give_the_same_labels_and_come_back(command, segmenter, random, suffix):
    points = make_shape("chair", random, 500).points.round(3)
    write(f"far{suffix}", pw.Cloud(points + SURVEY))
    _, out, _ = command("predict", segmenter, f"far{suffix}", "--category", "chair", "--json")
    written = pw.read(json.loads(out)["output"])
    np.testing.assert_allclose(written.points - SURVEY, points, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(written.labels, pw.load(segmenter).predict(points, category="chair").labels)


def test_metres_and_millimetres_agree(classifier, random):
    points = make_shape("lamp", random, 6000).points
    metres, millimetres = pw.load(classifier).predict([points, points * 1000])
    np.testing.assert_allclose(metres.probabilities, millimetres.probabilities, atol=1e-5)


def test_a_declared_up_axis_gives_the_upright_result(segmenter, random):
    points, model = make_shape("chair", random, 300).points, pw.load(segmenter)
    x, y, z = points.T
    upright = model.predict(points, category="chair").labels
    for up, lying in {"y": np.c_[x, z, -y], "x": np.c_[z, y, -x]}.items():
        np.testing.assert_array_equal(model.predict(lying, category="chair", up=up).labels, upright)
        assert np.mean(model.predict(lying, category="chair").labels == upright) < 0.9


def test_scrambling_the_test_labels_does_not_change_the_weights(random):
    save_classes(rods_and_plates(random))
    pw.train("data", out="a", epochs=3, **QUICK)
    for old, new in ("rod", "spare"), ("plate", "rod"), ("spare", "plate"):
        Path("data/test", old).rename(Path("data/test", new))
    pw.train("data", out="b", epochs=3, **QUICK)
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()


# Large, small and odd clouds


def test_every_point_is_labelled_in_its_place_and_keeps_its_fields(command, segmenter, random):
    shape, count = make_shape("table", random, 100_003), 100_003
    colour, fields = random.integers(0, 256, (count, 3)) / 255, {"time": random.random(count)}
    write("a.ply", pw.Cloud(shape.points, colour=colour, intensity=random.random(count), fields=fields))
    _, out, _ = command("predict", segmenter, "a.ply", "--category", "table", "--json")
    before, after = pw.read("a.ply"), pw.read(json.loads(out)["output"])
    for name in "points", "colour", "intensity":
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))
    np.testing.assert_array_equal(after.fields["time"], fields["time"])
    assert np.mean(after.labels == shape.labels) > 0.85


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_a_million_points_are_labelled_in_under_one_and_a_half_gigabytes(segmenter, random):
    shape = make_shape("table", random, 1_000_000)
    write("a.ply", pw.Cloud(shape.points))
    _, peak = in_a_new_process("predict", segmenter, "a.ply", "--category", "table", "--device", "cpu")
    assert shape.points.nbytes < peak < 1.5e9
    assert np.mean(pw.read("predictions/a_labelled.ply").labels == shape.labels) > 0.85


@pytest.mark.parametrize("kind", ["one point", "19 points", "equal points", "plane", "line", "NaN row", "huge"])
def test_odd_clouds_get_a_finite_answer(classifier, segmenter, random, kind):
    points = {
        "one point": box(random, points=1),
        "19 points": box(random, points=19),
        "equal points": np.ones((1024, 3)),
        "plane": box(random, (1, 1, 0)),
        "line": box(random, (0, 0, 1)),
        "NaN row": np.r_[box(random), [[np.nan, 0, 0]]],
        "huge": box(random) * 1e300,
    }[kind]
    assert pw.load(classifier).predict(points).probabilities.sum() == pytest.approx(1)
    parts = pw.load(segmenter).predict(points, category="mug")
    assert np.array_equal(parts.labels >= 0, np.isfinite(points).all(1))
    assert np.all((parts.confidence[parts.labels >= 0] > 0.499) & (parts.confidence[parts.labels >= 0] <= 1))


def test_a_cloud_with_no_finite_point_is_named(classifier):
    np.save("void.npy", np.full((5, 3), np.nan))
    with pytest.raises(pw.PointweaveError, match=r"void\.npy: has no point"):
        pw.load(classifier).predict("void.npy")


def test_a_box_is_seen_by_its_area_whatever_its_faces(classifier):
    mesh = trimesh.creation.box((1, 2, 4))
    mesh.export("triangles.stl")
    corners = "".join(f"{x} {y} {z}\n" for x in (-0.5, 0.5) for y in (-1, 1) for z in (-2, 2))
    faces = "4 0 1 3 2\n4 4 6 7 5\n4 0 4 5 1\n4 2 3 7 6\n4 0 2 6 4\n4 1 5 7 3\n3 0 0 1\n"  # The last has no area.
    Path("quads.off").write_text(f"OFF\n8 7 0\n{corners}{faces}")
    model = pw.load(classifier)
    for name in "triangles.stl", "quads.off":
        points = sample_surface(pw.read(name), 4096).points
        np.testing.assert_allclose(np.isclose(abs(points), (0.5, 1, 2)).mean(0), np.array([8, 4, 2]) / 14, atol=0.01)
        np.testing.assert_allclose(model.predict(name).probabilities, model.predict(points).probabilities, atol=1e-5)


def test_the_limits_on_points_and_classes(command):
    header = (
        "ply\nformat ascii 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
    )
    Path("vast").mkdir()
    Path("vast/a.ply").write_text(header.format(MAX_POINTS + 1))
    for name in "ab":
        write(f"many/{name}.ply", pw.Cloud(np.ones((MAX_CLASSES + 1, 3))), np.arange(MAX_CLASSES + 1))
    assert "a.ply: has 50,000,001 points, and the limit is 50,000,000" in command("train", "vast")[2]
    assert "10,001 different labels, and the limit is 10,000" in command("train", "many")[2]


# Folders


@pytest.mark.parametrize("model", ["dgcnn", "ctnet"])
@pytest.mark.parametrize("count", [33, 5])
def test_no_batch_is_a_lone_cloud(random, model, count):
    for number in range(count):
        write(f"data/{number % 2}/{number}.ply", pw.Cloud(box(random)))
    trained = pw.train("data", epochs=1, validation=0, **QUICK | {"model": model, "batch_size": 32})
    assert trained.predict(box(random)).probabilities.sum() == pytest.approx(1)


def test_mixed_formats_and_sizes_train(random):
    files = {"a.xyz": 50, "b.csv": 1024, "c.laz": 200_000, "d.pcd": 50, "e.npy": 1024, "f.PLY": 1024}
    for name, sides in {"rod": (0.1, 0.1, 1), "plate": (1, 1, 0.1)}.items():
        for file, count in files.items():
            write(f"data/train/{name}/{file}", pw.Cloud(box(random, sides, count)))
        trimesh.creation.box(sides).export(f"data/train/{name}/g.stl")
        Path(f"data/train/{name}/Thumbs.db").write_bytes(b"\0")
    save_classes(rods_and_plates(random), test=4)
    model = pw.train("data", epochs=15, validation=0, **QUICK)
    assert model.evaluate("data")["accuracy"] == 1
    with pytest.raises(pw.PointweaveError, match="trained on all 14 clouds"):
        model.evaluate("data/train")


def test_a_rare_class_is_validated_and_learnt(command, random):
    makers = rods_and_plates(random)
    save_classes({"plate": makers["plate"]}, train=80, test=4)
    save_classes({"rod": makers["rod"]}, train=4, test=4)
    model = pw.train("data", out="run", epochs=5, **QUICK)
    assert model.card.scores["validation"]["class_accuracy"] == {"plate": 1, "rod": 1}
    assert "1.000  rod" in command("eval", "run", "data")[1]


def test_class_folders_of_las_files_ask_for_the_task(command, random):
    for name, make in rods_and_plates(random).items():
        for number in range(2):
            write(f"data/{name}/{number}.las", pw.Cloud(make(), fields={"classification": random.integers(1, 3, 64)}))
    status, _, err = command("train", "data")
    assert (status, "give --task classification or --task segmentation" in err) == (1, True)
    assert pw.train("data", out="a", task="classification", epochs=1, **QUICK).classes == ["plate", "rod"]
    assert pw.train("data", out="b", task="segmentation", epochs=1, **PARTWISE).classes == ["1", "2"]


@pytest.mark.filterwarnings("ignore:.*as output of predict")
def test_predictions_inside_the_data_are_not_learnt_from(command, segmenter, random):
    save_classes(rods_and_plates(random), train=2)
    command("predict", segmenter, "data/train/rod", "--category", "mug", "--out", "data/train/predictions")
    assert pw.train("data/train", epochs=1, **QUICK).classes == ["plate", "rod"]


# Options


def test_size_is_learnt_only_with_keep_scale(random):
    save_classes({"small": lambda: box(random), "large": lambda: box(random) * 2}, train=12, test=8)
    sized = pw.train("data", out="a", epochs=30, keep_scale=True, **QUICK)
    assert sized.evaluate("data")["accuracy"] == 1
    points = box(random)
    assert [result.label for result in sized.predict([points, points * 2])] == ["small", "large"]


def test_a_model_records_its_up_axis_and_turns_about_it(command, random):
    save_classes(rods_and_plates(random), "z", train=4)
    for file in Path("z").rglob("*.ply"):
        x, y, z = pw.read(file).points.T
        write(Path("y", *file.parts[1:]), pw.Cloud(np.c_[x, z, -y]))
    for up in "zy":
        command("train", up, "--up", up, "--model", "dgcnn", "--points", 32, "--epochs", 2, "--out", f"run_{up}")
    upright, lying = (pw.load(f"run_{up}").predict(f"{up}/train/rod/0.ply").probabilities for up in "zy")
    assert pw.load("run_y").card.preprocessing.up == "y"
    np.testing.assert_array_equal(lying, upright)


@pytest.mark.parametrize(
    ("rotation", "told_apart"),
    [("none", {"x", "y", "z"}), ("up", {"z"}), ("any", set())],
)
def test_rotation_says_which_poses_are_one(random, rotation, told_apart):
    rods = {axis: lambda sides=sides: box(random, sides) for axis, sides in zip("xyz", np.eye(3) + 0.1, strict=True)}
    save_classes(rods, train=8, test=8)
    model = pw.train("data", epochs=20, rotation=rotation, validation=0, **QUICK)
    sureness = {
        axis: np.mean([one.probabilities[number] for one in model.predict(list(Path("data/test", axis).iterdir()))])
        for number, axis in enumerate(model.classes)
    }
    assert {axis for axis, mean in sureness.items() if mean > 0.75} == told_apart
    assert model.card.recipe["rotation"] == rotation


@pytest.mark.parametrize(
    ("feature", "values"),
    [("normals", [(0, 0, 1), (0, 0, -1)]), ("colour", [(1, 0, 0), (0, 0, 1)]), ("intensity", [300, 40_000])],
)
def test_classes_that_differ_only_in_a_feature(random, feature, values):
    def maker(value):
        return lambda: pw.Cloud(box(random), **{feature: np.array([value] * 64, np.float32)})

    save_classes({"a": maker(values[0]), "b": maker(values[1])})
    model = pw.train("data", epochs=40, features=feature, **QUICK)
    assert model.evaluate("data")["accuracy"] == 1
    with pytest.raises(pw.PointweaveError, match=f"has no {feature}"):
        model.predict(box(random))


def test_normals_stay_unit_and_perpendicular_when_turned_and_stretched():
    along = torch.tensor([[1.0, -1, 0], [2, 0, -1]])
    plane = torch.cat([torch.randn(50, 2) @ along, (torch.tensor([1.0, 1, 2]) / 6**0.5).expand(50, 3)], 1)
    recipe = Recipe.of(features="normals", rotation="any", stretch=2, jitter=0)
    points, normals = augment(plane.expand(8, 50, 6), recipe, True).split(3, -1)
    assert (normals - plane[:, 3:]).norm(dim=-1).min() > 0.01
    torch.testing.assert_close(normals.norm(dim=-1), torch.ones(8, 50))
    torch.testing.assert_close((points * normals).sum(-1), torch.zeros(8, 50))


# Labels


def test_ids_come_back_and_minus_one_is_no_part(random):
    def labelled():
        points, in_cap = mushroom(random)
        return points, np.where(in_cap, 200, np.where(points[:, 2] > 0, 7, 3))

    for number in range(16):
        points, ids = labelled()
        write(f"data/{number}.ply", pw.Cloud(points), np.where(random.random(64) < 0.6, -1, ids))
    model, (points, ids) = pw.train("data", epochs=20, **PARTWISE), labelled()
    labels = model.predict(points).labels
    assert (model.classes, model.categories, set(labels)) == (["3", "7", "200"], [], {3, 7, 200})
    assert np.mean(labels == ids) > 0.85


def as_words(stem, points, in_cap):
    write(f"{stem}.csv", pw.Cloud(points), np.where(in_cap, "Hütchen", "stem"))


def in_a_side_file(stem, points, in_cap):
    write(f"{stem}.pts", pw.Cloud(points))
    np.savetxt(f"{stem}.seg", in_cap + 1, "%d")


def in_a_column(stem, points, in_cap):
    np.savetxt(f"{stem}.txt", np.c_[points, in_cap * 9])


def on_faces(stem, points, in_cap):
    corners = (points[:, None] + np.eye(3) / 100).reshape(-1, 3)
    write(f"{stem}.ply", pw.Cloud(corners, faces=np.arange(len(corners)).reshape(-1, 3), face_labels=in_cap + 4))


@pytest.mark.parametrize(
    ("save", "options", "cap", "stem"),
    [
        (as_words, {}, "Hütchen", "stem"),
        (in_a_side_file, {}, 2, 1),
        (in_a_column, {"label": 4}, 9, 0),
        (on_faces, {}, 5, 4),
    ],
)
def test_labels_are_learnt_wherever_they_are_kept(random, save, options, cap, stem):
    for split, count in {"train": 8, "test": 2}.items():
        Path("data", split).mkdir(parents=True)
        for number in range(count):
            save(f"data/{split}/{number}", *mushroom(random))
    model, (points, in_cap) = pw.train("data", epochs=15, **PARTWISE, **options), mushroom(random)
    assert model.evaluate("data")["accuracy"] > 0.9
    assert np.mean(model.predict(points).labels == np.where(in_cap, cap, stem)) > 0.9


def test_an_unnamed_column_is_not_taken_for_labels_unasked(command, random):
    Path("data").mkdir()
    for number in range(3):
        in_a_column(f"data/{number}", *mushroom(random))
    status, _, err = command("train", "data")
    assert (status, "no labels on its points" in err) == (1, True)


@pytest.mark.parametrize(
    "other",
    [
        " Hu\u0308tchen ",
        "hütchen",
    ],
)
def test_one_word_in_two_spellings_is_one_part(random, other):
    for number, word in enumerate(["Hütchen", "Hütchen", other]):
        points, in_cap = mushroom(random)
        write(f"data/{number}.ply", pw.Cloud(points), np.where(in_cap, word, "stem"))
    assert pw.train("data", epochs=1, **PARTWISE).classes == ["Hütchen", "stem"]
