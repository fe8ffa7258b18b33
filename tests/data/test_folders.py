import pytest

from pointweave.data.folders import find_clouds, scan
from pointweave.data.label_ids import read_label_ids
from pointweave.data.layout import split_of
from pointweave.errors import PointweaveError

pytestmark = pytest.mark.filterwarnings("error")


def make(root, names, content="0.5 1 2\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def places(root):
    return {entry.path.relative_to(root).as_posix(): (entry.split, entry.group) for entry in scan(root)}


@pytest.mark.parametrize(
    "layout",
    [
        {"a.ply": (None, None), "b.LAS": (None, None)},
        {"chair/a.ply": (None, "chair"), "chair/site 2/day/b.txt": (None, "chair"), "椅子/a.off": (None, "椅子")},
        {"Training/a.ply": ("train", None), "valid/a.ply": ("val", None), "TEST_set/a.ply": ("test", None)},
        {"train/cup/a.ply": ("train", "cup"), "test/cup/more/a.ply": ("test", "cup")},
        {"cup/train/a.ply": ("train", "cup"), "cup/test/a.ply": ("test", "cup"), "pen/Val/a.ply": ("val", "pen")},
        {"car/a.ply": (None, "car"), "train/a.ply": (None, "train")},
        {"train/train/a.ply": ("train", "train"), "test/car/a.ply": ("test", "car")},
        {"train/test/a.ply": ("test", "train"), "car/train/a.ply": ("train", "car")},
        {"train/Cup/a.ply": ("train", "Cup"), "test/cup/a.ply": ("test", "Cup")},
        {"cafe\u0301/a.ply": (None, "caf\u00e9")},
    ],
)
def test_layouts(layout, tmp_path):
    make(tmp_path, layout)
    assert places(tmp_path) == layout


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train/cup/a.ply", "extra/cup/b.ply"], r"b.ply: is in no split folder"),
        (["cup/train/a.ply", "pen/b.ply"], r"b.ply: is in no split folder"),
        (["cup/a.ply", "test/b.ply"], r"a.ply: is in no split folder"),
        (["train/cup/a.ply", "cup/test/b.ply"], "splits at different depths"),
        (["cup/a.ply", "b.ply"], r"b.ply: is in no class"),
        (["train/cup/a.ply", "test/b.ply"], r"b.ply: is in no class"),
    ],
)
def test_ambiguous_layouts(names, cause, tmp_path):
    make(tmp_path, names)
    with pytest.raises(PointweaveError, match=cause):
        scan(tmp_path)
    assert find_clouds(tmp_path) == sorted(tmp_path / name for name in names)


def test_stray_files_are_ignored(tmp_path):
    make(tmp_path, ["cup/a.txt", "cup/._a.txt", "cup/a.seg", "cup/Thumbs.db", ".DS_Store", "__MACOSX/cup/a.ply"])
    make(tmp_path, ["README.txt", "cup/Licence-CC.TXT", "cup/~$a.csv", "run/model.safetensors"])
    make(tmp_path, ["run/metrics.csv"], "epoch,loss,learning_rate,points,seconds\n1,2.5,0.1,32,1\n")
    make(tmp_path, ["train_list.txt", "classes.csv"], "cup_0001\nAirplane\t02691156\n3\n")
    assert places(tmp_path) == {"cup/a.txt": (None, "cup")}


def test_a_table_with_no_numbers_among_clouds_is_reported(tmp_path):
    make(tmp_path, ["b.csv"], "x,y,z\n")
    (tmp_path / "a.csv").write_text('Survey\nx;y;z\n"1,5";"2";"-3e2"\n', encoding="utf-16")
    with pytest.warns(UserWarning, match=r"b.csv: skipped"):
        assert find_clouds(tmp_path) == [tmp_path / "a.csv"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, ["data/cup/a.ply", "elsewhere/b.ply"])
    root = tmp_path / "data"
    (root / "pen").symlink_to(tmp_path / "elsewhere")
    (root / "cup/again").symlink_to(root)
    (root / "cup/up").symlink_to(tmp_path)
    (root / "cup/itself").symlink_to("itself")
    (root / "cup/broken.ply").symlink_to("gone")
    assert list(places(root)) == ["cup/a.ply", "cup/broken.ply", "pen/b.ply"]


@pytest.mark.parametrize("function", [scan, find_clouds])
def test_paths_that_hold_no_data(function, tmp_path):
    make(tmp_path, ["a.ply", "empty/.DS_Store"])
    for name, cause in [("gone", "no such folder"), ("a.ply", "is a file"), ("empty", "holds no point clouds")]:
        with pytest.raises(PointweaveError, match=f"{name}: {cause}"):
            function(tmp_path / name)


def test_split_of():
    names = ["TRAIN", "Training Set", "validation", "test-data", "testicle", "trainer", "data"]
    assert list(map(split_of, names)) == ["train", "train", "val", "test", None, None, None]


@pytest.mark.parametrize("text", ['{"0": "seat", "1": "Füße"}', '{"seat": 0, "Füße": 1}', '\ufeff["seat", "Füße"]'])
def test_label_names(text, tmp_path):
    assert read_label_ids(tmp_path).names == {}
    (tmp_path / "labels.json").write_text(text, encoding="utf-8")
    assert read_label_ids(tmp_path).names == {0: "seat", 1: "Füße"}


@pytest.mark.parametrize("text", ["{0: 'seat'}", '{"a": "b"}', '{"0": null}', "3", '{"a": 0, "b": 0}'])
def test_bad_label_names(text, tmp_path):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(PointweaveError, match=r"labels.json: "):
        read_label_ids(tmp_path)


def test_real_folders(shared):
    entries = scan(shared / "data/modelnet40")
    assert [sum(entry.split == split for entry in entries) for split in ("train", "test")] == [9843, 2468]
    assert len({entry.group for entry in entries}) == 40
    official = scan(shared / "data/official_samples/modelnet40_normal_resampled")
    assert [entry.group for entry in official] == ["airplane", "bathtub"]


@pytest.mark.parametrize(
    "output",
    ["predictions/z_labelled.ply", "predictions/cup/z_labelled_2.csv", "out/a_labelled.ply", "cup/a_labelled.ply"],
)
def test_what_predict_wrote_is_no_data(output, tmp_path):
    make(tmp_path, ["cup/a.stl", "pen/b_labelled.ply", output])
    with pytest.warns(UserWarning, match="as output of predict"):
        assert places(tmp_path) == {"cup/a.stl": (None, "cup"), "pen/b_labelled.ply": (None, "pen")}


def test_a_folder_of_predictions_is_data_when_asked_for(tmp_path):
    make(tmp_path, ["predictions/a_labelled.ply"])
    assert places(tmp_path / "predictions") == {"a_labelled.ply": (None, None)}
