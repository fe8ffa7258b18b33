"""The official layouts, on real samples and on files made to match."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from pointweave.config import Preprocessing
from pointweave.data.benchmarks import BENCHMARKS, canonical_name, labels, layouts
from pointweave.data.dataset import open_dataset
from pointweave.data.samples import Store
from pointweave.data.vocabulary import part_vocabulary
from pointweave.errors import PointweaveError
from pointweave.io.formats import hdf5

quiet = pytest.mark.filterwarnings("error::UserWarning")
partial = pytest.mark.filterwarnings("ignore:.*is not the whole of")
ROWS = 40
PB_T50_RS = "_augmentedrot_scale75"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def points(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 3)).astype(np.float32)


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def put_batch(path, label, seed=0, **arrays):
    with h5py.File(put(path), "w") as file:
        for name, values in ({"data": points(len(label), ROWS, seed=seed), "label": label} | arrays).items():
            if values is not None:
                file.create_dataset(name, data=values, compression="gzip")
    return path


def modelnet_hdf5(root):
    for seed, part in enumerate(["train0", "train1", "train2", "train3", "train4", "test0", "test1"]):
        put_batch(root / f"ply_data_{part}.h5", [[0], [39]], seed, normal=points(2, ROWS, seed=99))
    put(root / "shape_names.txt", "\n".join(labels.MODELNET40))


def resampled(root):
    lists = {
        "modelnet40_train": ["airplane_0001", "night_stand_0001", "bed_0001"],
        "modelnet40_test": ["night_stand_0002"],
        "modelnet10_train": ["night_stand_0001", "bed_0001"],
        "modelnet10_test": ["night_stand_0002"],
    }
    for name, shapes in lists.items():
        put(root / f"{name}.txt", "\r\n".join(shapes) + "\r\n")
    for seed, shape in enumerate(lists["modelnet40_train"] + lists["modelnet40_test"]):
        rows = points(ROWS, 2, seed=seed).reshape(ROWS, 6)
        np.savetxt(put(root / shape[:-5] / f"{shape}.txt"), rows, "%.6f", ",")


def meshes(root, classes=("bed", "night_stand")):
    for name in classes:
        for number, split in enumerate(["train", "test"], 1):
            text = f"OFF3 1 0\n0 0 0\n1 0 0\n0 {len(name)} {number}\n3 0 1 2\n"
            put(root / name / split / f"{name}_000{number}.off", text)
    put(root / "README.txt", "ModelNet")


SHAPES = {"train": ["04379243/a", "02773838/b"], "val": ["04379243/c"], "test": ["04379243/d"]}
OWN_PARTS = np.arange(ROWS) % 2  # No table has its third part.


def shapenet(root, first_release=False):
    for split, shapes in SHAPES.items():
        listing = json.dumps([f"shape_data/{shape}" for shape in shapes])
        put(root / f"train_test_split/shuffled_{split}_file_list.json", listing)
        for synset, name in (shape.split("/") for shape in shapes):
            rows = points(ROWS, 2, seed=ord(name)).reshape(ROWS, 6)
            if first_release:
                np.savetxt(put(root / synset / f"points/{name}.pts"), rows[:, :3], "%.5f")
                np.savetxt(put(root / synset / f"points_label/{name}.seg"), OWN_PARTS + 1, "%d")
            else:
                parts = OWN_PARTS + (47 if synset == "04379243" else 4)
                np.savetxt(put(root / synset / f"{name}.txt"), np.c_[rows, parts], "%.6f")


def shapenet_v0(root):
    shapenet(root, first_release=True)


def shapenet_hdf5(root):
    put_batch(root / "ply_data_train0.h5", [[1], [15]], pid=[OWN_PARTS + 4, OWN_PARTS + 47])
    for seed, split in enumerate(["val", "test"], 1):
        put_batch(root / f"ply_data_{split}0.h5", [[15]], seed, pid=[OWN_PARTS + 47])


def scanobjectnn(root, folder="main_split", suffix=PB_T50_RS):
    for seed, split in enumerate(["training", "test"]):
        put_batch(root / folder / f"{split}_objectdataset{suffix}.h5", [10, 1], seed, mask=[OWN_PARTS - 1, OWN_PARTS])


PART_PLACES = {("train", "table"): 1, ("train", "bag"): 1, ("val", "table"): 1, ("test", "table"): 1}


def in_both_splits(groups, train=1, test=1):
    return {(split, group): count for split, count in [("train", train), ("test", test)] for group in groups}


RESAMPLED_PLACES = in_both_splits(["night_stand"]) | {("train", "airplane"): 1, ("train", "bed"): 1}
RELEASES = [
    (modelnet_hdf5, "modelnet40", "y", ["normals"], in_both_splits(["airplane", "xbox"], 5, 2)),
    (resampled, "modelnet40", "y", ["normals"], RESAMPLED_PLACES),
    (meshes, "modelnet10", "z", ["normals"], in_both_splits(["bed", "night_stand"])),
    (lambda root: meshes(root, ["bed", "xbox"]), "modelnet40", "z", ["normals"], in_both_splits(["bed", "xbox"])),
    (shapenet, "shapenetpart", "y", ["normals"], PART_PLACES),
    (shapenet_v0, "shapenetpart", "y", [], PART_PLACES),
    (shapenet_hdf5, "shapenetpart", "y", [], PART_PLACES),
    (scanobjectnn, "scanobjectnn", "y", [], in_both_splits(["bed", "bin"])),
]


@quiet
@pytest.mark.parametrize(("make", "name", "up", "features", "places"), RELEASES)
def test_each_layout(make, name, up, features, places, monkeypatch, command):
    make(root := Path("above/release"))
    put(root.parent / "__MACOSX/release/._a.off")
    put(root.parent / "release.zip")
    with pytest.warns(UserWarning, match=f"not the whole of {name}.* are absent") as caught:
        assert open_dataset(root).benchmark is None
    assert len(caught) == 1

    sizes = Counter(split for split, _ in Counter(places).elements())
    monkeypatch.setitem(BENCHMARKS, name, replace(BENCHMARKS[name], sizes=sizes))
    monkeypatch.setattr(layouts, "_MODELNET_SIZES", {})
    dataset = open_dataset(root)
    assert open_dataset(root.parent) == replace(dataset, name="above")
    assert (dataset.benchmark, dataset.up) == (name, up)
    assert Counter((entry.split, entry.group) for entry in dataset.entries) == places
    assert len({entry.name for entry in dataset.entries}) == len(dataset.entries)
    for entry in dataset.entries:
        whole, first = entry.read(), entry.read(first_rows=2)
        assert whole.features == features
        assert np.array_equal(first.points, whole.points if whole.is_mesh else whole.points[:2])
        if name == "shapenetpart":
            assert whole.labels.tolist() == (OWN_PARTS + {"table": 47, "bag": 4}[entry.group]).tolist()
        else:
            assert whole.labels is None and not whole.fields

    report = json.loads(command("inspect", root, "--json")[1])
    assert (report["task"], report["benchmark"], report["up"]) == (BENCHMARKS[name].task, name, up)
    assert report["splits"] == sizes
    assert not {"unreadable", "cannot_train", "cannot_score"} & {problem["kind"] for problem in report["problems"]}


def test_names():
    texts = ["ModelNet40", "SCANOBJECTNN_PB_T50_RS", "scanobjectnn-OBJ_only", "scanobjectnn-", "data/modelnet40"]
    assert list(map(canonical_name, texts)) == ["modelnet40", "scanobjectnn", "scanobjectnn-obj-only", None, None]
    heavy = "{'torch', 'numpy', 'pooch', 'h5py'}"
    script = f"import sys, pointweave.data.benchmarks; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_part_table():
    assert [own[0] for own in labels.PARTS.values()] == [0, 4, 6, 8, 12, 16, 19, 22, 24, 28, 30, 36, 38, 41, 44, 47]
    assert len(set(labels.PART_NAMES.values())) == 50


def test_real_modelnet(shared):
    root = shared / "data/official_samples/modelnet40_normal_resampled"
    with pytest.warns(UserWarning, match="12,309 of its 12,311 listed files are absent"):
        entries = open_dataset(root).entries
    assert [(entry.split, entry.group) for entry in entries] == [("train", "airplane"), ("test", "bathtub")]
    cloud, rows = entries[0].read(first_rows=1024), np.loadtxt(entries[0].path, delimiter=",")
    np.testing.assert_allclose(np.c_[cloud.points, cloud.normals], rows[:1024], rtol=1e-6)
    assert tuple((root / "modelnet40_shape_names.txt").read_text().split()) == labels.MODELNET40


def test_real_shapenetpart_has_parts_that_its_samples_lack(shared):
    with pytest.warns(UserWarning, match="16,877 of its 16,881 listed files are absent"):
        dataset = open_dataset(shared / "data/official_samples/shapenetcore_partanno_segmentation_benchmark_v0_normal")
    with Store(dataset, Preprocessing(points=64, up="y", features="normals"), None) as store:
        samples, problems = store.load(entry for entry in dataset.entries if entry.split == "train")
    assert ([sample.labels for sample in samples], problems) == ([[45], [45], [47, 48, 49]], [])
    vocabulary = part_vocabulary(samples, dataset)
    assert vocabulary.labels == (44, 45, 46, 47, 48, 49)
    assert vocabulary.categories == {"skateboard": (0, 1, 2), "table": (3, 4, 5)}
    assert vocabulary.names[1::2] == ("skateboard_deck", "table_top", "table_drawer")


@quiet
@pytest.mark.parametrize("name", ["modelnet40", "modelnet10_meshes", "shapenet_cars"])
def test_ordinary_folders_are_no_releases(name, shared):
    dataset = open_dataset(shared / "data" / name)
    assert (dataset.benchmark, dataset.up, dataset.parts) == (None, None, {})
    assert len(dataset.entries[0].read(first_rows=2).points) > 2


@quiet
def test_meshes_with_a_file_of_ones_own_are_an_ordinary_folder():
    meshes(root := Path("data"))
    put(root / "bed/train/mine.off")
    dataset = open_dataset(root)
    assert (dataset.up, len(dataset.entries)) == (None, 5)


@partial
def test_other_data_in_an_official_layout_keeps_all_its_rows():
    def counts():
        dataset = open_dataset(root)
        with Store(dataset, Preprocessing(points=8), None, first_rows=8) as store:
            return [(sample.entry.group, sample.count) for sample in store.load(dataset.entries)[0]]

    root = put_batch(Path("data/ply_data_train0.h5"), [0, 1]).parent
    assert counts() == [("airplane", 8), ("bathtub", 8)]
    put(root / "shape_names.txt", "nut\nbolt\n")
    assert counts() == [("nut", ROWS), ("bolt", ROWS)]
    assert open_dataset(root).up is None


@partial
def test_choosing_a_benchmark_in_a_folder(command):
    def first(source):
        return open_dataset(source).entries[0].path.as_posix()

    scanobjectnn(root := Path("h5_files"), "main_split_nobg", "")
    assert first(root) == first(root / "main_split_nobg") == "h5_files/main_split_nobg/training_objectdataset.h5"
    scanobjectnn(root, "main_split", "")
    with pytest.raises(PointweaveError, match="give h5_files:scanobjectnn-obj-only or h5_files:scanobjectnn-obj-bg"):
        open_dataset(root)
    scanobjectnn(root)
    scanobjectnn(root, "main_split_nobg")
    assert first(root) == first(root / "main_split") == f"h5_files/main_split/training_objectdataset{PB_T50_RS}.h5"
    assert first("h5_files:ScanObjectNN_OBJ_BG") == "h5_files/main_split/training_objectdataset.h5"
    with pytest.raises(PointweaveError, match="no official release of scanobjectnn-pb-t25, only scanobjectnn, "):
        open_dataset("h5_files:scanobjectnn-pb-t25")

    resampled(Path("resampled"))
    assert [len(open_dataset(source).entries) for source in ("resampled", "resampled:modelnet10")] == [4, 3]
    assert json.loads(command("inspect", "resampled:modelnet10", "--json")[1])["clouds"] == 3


def test_another_split_of_scanobjectnn_is_not_the_benchmark(monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "scanobjectnn", replace(BENCHMARKS["scanobjectnn"], sizes={"train": 2, "test": 2}))
    scanobjectnn(Path(), "split1")
    with pytest.warns(UserWarning, match="not in a folder called main_split"):
        assert open_dataset("split1").benchmark is None


@pytest.mark.parametrize("other", ["cup/a.ply", "a.xyz"])
def test_data_beside_a_release_is_not_passed_over(other):
    shapenet_hdf5(Path("data/release"))
    put(Path("data") / other, "1 2 3\n")
    with pytest.raises(PointweaveError, match="among other data; give its own folder"):
        open_dataset("data")


def test_shapenetpart_with_no_lists_has_no_splits():
    shapenet_v0(root := Path("data"))
    (root / "train_test_split").rename("elsewhere")
    with pytest.warns(UserWarning, match="no train_test_split lists"):
        assert [entry.split for entry in open_dataset(root).entries] == [None] * 4


@partial
def test_a_batch_is_opened_once_for_its_labels_and_once_for_its_points(monkeypatch):
    modelnet_hdf5(root := Path("data"))
    opened, real = [], hdf5.opened
    monkeypatch.setattr(hdf5, "opened", lambda path, only: opened.append(path) or real(path, only))
    dataset = open_dataset(root)
    for _ in range(2):
        with Store(dataset, Preprocessing(points=8), None) as store:
            samples, _ = store.load(sorted(dataset.entries, key=lambda entry: entry.group))
            assert len({store.subset(sample)[0].numpy().tobytes() for sample in samples}) == 14
    assert set(Counter(opened).values()) == {2}
    assert np.array_equal(dataset.entries[3].read().points, points(2, ROWS, seed=1)[1])


@partial
@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"data": None}, "no array of numbers called 'data'"),
        ({"data": points(ROWS)}, r"'data' of shape \(40, 3\)"),
        ({"data": points(3, ROWS)}, "'label' of shape"),
        ({"normal": points(2, 5)}, "'normal' of shape"),
        ({"pid": [4, 4]}, "'pid' of shape"),
        ({"label": [0, 40]}, "has the label 40, but there are names for 40"),
        ({"label": [0, 0.5]}, "has the label 0.5"),
        ({"label": [b"cup", b"pen"]}, "no array of numbers called 'label'"),
    ],
)
def test_batches_of_the_wrong_shape(arrays, cause):
    put_batch(Path("data/ply_data_train0.h5"), **{"label": [0, 1]} | arrays)
    with pytest.raises(PointweaveError, match=f"ply_data_train0.h5: .*{cause}"):
        open_dataset("data")


@partial
def test_damaged_batches():
    path = put_batch(Path("data/ply_data_train0.h5"), [0, 1])
    with h5py.File(path) as file:
        start = file["data"].id.get_chunk_info(0).byte_offset
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(50) + content[start + 50 :])
    dataset = open_dataset("data")
    with Store(dataset, Preprocessing(points=8), None) as store:
        samples, [problem] = store.load(dataset.entries)
    assert not samples and problem.startswith(f"{path}: is cut short, damaged")
    os.truncate(path, len(content) // 2)
    with pytest.raises(PointweaveError, match=r"train0.h5: is cut short, damaged"):
        open_dataset("data")


@partial
@pytest.mark.parametrize(
    ("make", "file", "text", "cause"),
    [
        (resampled, "bed/bed_0001.txt", "0.1,0.2,0.3\n", "should have 6 numbers in each row"),
        (resampled, "bed/bed_0001.txt", "", "is empty"),
        (resampled, "modelnet40_test.txt", "../a_0001\n", "a name like 'airplane_0001'"),
        (shapenet, "04379243/a.txt", "0.1 0 0 0 0 1 3.0\n", "part id 3.0, but those of table are 47 to 49"),
        (shapenet, "04379243/a.txt", "0.1 0 0 0 0 1 47\n0.2 0 0 0 0 1 47\n0.3 0 0 0", "line 3"),
        (shapenet, "train_test_split/shuffled_val_file_list.json", '["shape_da', "not valid JSON"),
        (shapenet, "train_test_split/shuffled_val_file_list.json", '["shape_data/1/a"]', "of a known category"),
        (shapenet_v0, "04379243/points_label/a.seg", "0\n" * ROWS, "part id 0.0, but those of table are 1 to 3"),
        (shapenet_v0, "04379243/points_label/a.seg", "1\n", "has 1 labels"),
    ],
)
def test_damaged_text(make, file, text, cause):
    make(root := Path("data"))
    put(root / file, text)
    with pytest.raises(PointweaveError, match=f"{Path(file).stem}.*{cause}"):
        for entry in open_dataset(root).entries:
            entry.read()
