"""Clouds that are spread over several files."""

import json
from pathlib import Path

import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import cloud_name, is_cloud_file, read, side_files, write

RANDOM = np.random.default_rng(0)
SCAN = np.c_[RANDOM.normal(0, 20, (60, 3)), RANDOM.random(60)].astype("<f4")
IDS = np.arange(60) % 4


@pytest.mark.parametrize(("name", "side_name"), [("a.bin", "a.label"), ("velodyne/a.bin", "labels/a.label")])
def test_kitti(name, side_name, tmp_path):
    path, side = tmp_path / name, tmp_path / side_name
    for file in (path, side):
        file.parent.mkdir(exist_ok=True)
    SCAN.tofile(path)
    assert is_cloud_file(path) and read(path).labels is None and side_files(path) == []
    (IDS + (9 << 16)).astype("<u4").tofile(side)
    cloud = read(path)
    assert np.array_equal(np.c_[cloud.points, cloud.intensity], SCAN) and np.array_equal(cloud.labels, IDS)
    assert side_files(path) == [side] and set(read(path, label="instance").labels) == {9}
    side.write_bytes(bytes(8))
    with pytest.raises(PointweaveError, match=r"a.label: has 2 labels, but a.bin has 60 points"):
        read(path)


OTHER_FILES = {
    "weights": RANDOM.normal(size=400).astype("f4").tobytes(),
    "five values a point": np.c_[SCAN, IDS].astype("f4").tobytes(),
    "float64": SCAN.astype("f8").tobytes(),
    "integers": np.arange(400, dtype="i4").tobytes(),
    "noise": RANDOM.bytes(1600),
    "text": b"sixteen letters\n" * 9,
    "zeros": bytes(1600),
    "empty": b"",
    "cut short": SCAN.tobytes()[:-3],
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_other_bin_files_are_no_clouds(kind, tmp_path):
    (path := tmp_path / "a.bin").write_bytes(OTHER_FILES[kind])
    assert not is_cloud_file(path)
    with pytest.raises(PointweaveError, match=r"not a KITTI scan|is empty"):
        read(path)


def test_a_gltf_buffer_is_no_cloud_whatever_it_holds(tmp_path):
    for name in ("my mesh.bin", "scan.bin"):
        SCAN.tofile(tmp_path / name)
    (tmp_path / "a.gltf").write_text(json.dumps({"buffers": [{"uri": "./my%20mesh.bin"}]}))
    (tmp_path / "damaged.gltf").write_text("{")
    assert sorted(path.name for path in tmp_path.iterdir() if is_cloud_file(path)) == [
        "a.gltf",
        "damaged.gltf",
        "scan.bin",
    ]


@pytest.mark.parametrize("segment", ["segment", "segment20", "segment_fine"])
def test_pointcept(segment, tmp_path):
    (item := tmp_path / "item0").mkdir()
    colour = RANDOM.integers(0, 256, (60, 3), np.uint8)
    sides = {"color": colour, "instance": IDS + 5, "normal": -SCAN[:, :3], segment: IDS - 1, "strength": SCAN[:, 3:]}
    for name, values in sides.items():
        np.save(item / name, values)
    assert is_cloud_file(item / "normal.npy")
    np.save(path := item / "coord.npy", SCAN[:, :3])
    assert [file for file in item.iterdir() if is_cloud_file(file)] == [path]
    assert [file.stem for file in side_files(path)] == list(sides)

    write(tmp_path / "out.npy", read(path))
    for cloud in (read(path), read(tmp_path / "out.npy")):
        assert np.array_equal(np.c_[cloud.points, cloud.intensity], SCAN) and np.array_equal(cloud.labels, IDS - 1)
        assert np.allclose(cloud.colour * 255, colour) and np.array_equal(cloud.normals, -SCAN[:, :3])
        assert list(cloud.fields) == ["instance"]
    np.save(item / "color.npy", colour[1:])
    with pytest.raises(PointweaveError, match=r"color.npy: has shape \(59, 3\), but coord.npy has \(60, 3\)"):
        read(path)


def test_cloud_name():
    names = [cloud_name(name) for name in ("train/item0/coord.npy", "train/a.npy", "coord.npy")]
    assert names == [Path("train/item0"), Path("train/a.npy"), Path.cwd()]
