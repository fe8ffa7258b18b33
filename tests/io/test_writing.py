import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import Cloud, output_suffix, read, write

WRITABLE = [".ply", ".pcd", ".las", ".laz", ".npy", ".csv", ".tsv", ".xyz", ".txt", ".pts", ".asc"]
WORDS = ["wing", "tail fin", "", "机翼", "Tür", '12" pipe', "a,b;c", "=SUM(A1)", "-x", "'=y", "#1", "two\nlines"]


def random_cloud(random, on_grid=False):
    count = int(random.choice([1, 2, 3, 50]))
    points = random.normal(size=(count, 3)) * 10.0 ** random.integers(-2, 3) + random.choice([0, 5e6])
    if on_grid:
        points = points.round(3)
    else:
        points[1:][random.random(count - 1) < 0.2] = np.nan
    normals = random.normal(size=(count, 3)).astype(np.float32)
    depth = random.choice([255, 65535])
    optional = {
        "normals": normals / np.linalg.norm(normals, axis=1, keepdims=True),
        "colour": (random.integers(depth // 2, depth, (count, 3)) / depth).astype(np.float32),
        "intensity": random.random(count) if random.random() < 0.5 else random.integers(0, 9999, count).astype(float),
        "labels": random.integers(-1, 70_000, count),
        "fields": {"time": random.random(count) * 1e9, "ring": random.integers(0, 64, count).astype(np.uint8)},
    }
    return Cloud(points, **{name: values for name, values in optional.items() if random.random() < 0.6})


@pytest.mark.parametrize("suffix", WRITABLE)
def test_write_then_read_gives_the_same_cloud(suffix, tmp_path):
    is_las = suffix in (".las", ".laz")
    for seed in range(20):
        random = np.random.default_rng(seed)
        cloud = random_cloud(random, on_grid=is_las)
        count = len(cloud.points)
        labels = random.integers(-1, 300, count) if seed % 2 else np.array(["first", *random.choice(WORDS, count - 1)])
        confidence = random.random(count)

        write(tmp_path / f"plain{suffix}", cloud)
        plain = read(tmp_path / f"plain{suffix}")
        write(tmp_path / f"labelled{suffix}", plain, labels, confidence)
        labelled = read(tmp_path / f"labelled{suffix}")

        np.testing.assert_allclose(plain.points, cloud.points, rtol=0, atol=1e-8 if is_las else 0)
        np.testing.assert_array_equal(labelled.points, plain.points)
        np.testing.assert_array_equal(labelled.labels, labels)
        np.testing.assert_allclose(labelled.fields["confidence"], confidence, atol=1e-6)
        for role in ("normals", "colour", "intensity"):
            if getattr(cloud, role) is not None:
                np.testing.assert_array_equal(getattr(labelled, role), getattr(cloud, role))
        for name, values in cloud.fields.items():
            np.testing.assert_array_equal(labelled.fields[name], values)
        if cloud.labels is not None:
            np.testing.assert_array_equal(plain.labels, cloud.labels)
            np.testing.assert_array_equal(labelled.fields["original_label"], cloud.labels)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".npy", ".csv"])
def test_colour_by_label_keeps_the_scanned_colour(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    write(path, Cloud(np.eye(4, 3), colour=np.full((4, 3), 0.2)))
    write(path, read(path), np.array([3, 7, 3, -1]), colour=True)
    cloud = read(path)
    assert np.array_equal(cloud.colour[0], cloud.colour[2]) and len(np.unique(cloud.colour, axis=0)) == 3
    assert set(cloud.fields["original_red"].tolist()) == {51 * 257 if suffix == ".las" else 51}


def test_labelling_twice_loses_nothing(tmp_path):
    path = tmp_path / "a.laz"
    write(path, Cloud(np.eye(3), labels=np.array(["a", "b", "c"])))
    write(path, read(path), np.array([4, 5, 6]))
    write(path, read(path), np.array(["x", "y", "z"]))
    cloud = read(path)
    kept = [values.tolist() for name, values in cloud.fields.items() if name.startswith("original")]
    assert cloud.labels.tolist() == ["x", "y", "z"] and sorted(kept, key=str) == [["a", "b", "c"], [4, 5, 6]]


def test_a_large_cloud_keeps_its_order(tmp_path):
    points = np.random.default_rng(0).random((100_003, 3)) + np.array([500_000, 5_000_000, 100])
    write(tmp_path / "a.csv", Cloud(points), np.arange(100_003))
    cloud = read(tmp_path / "a.csv")
    assert np.array_equal(cloud.points, points) and np.array_equal(cloud.labels, np.arange(100_003))


def test_a_table_keeps_its_columns_and_dialect(tmp_path):
    (tmp_path / "in.csv").write_text("Id;Easting;Northing;Height;Class\n007;1,5;2;3,25;roof\n010;4;5,5;6;wall\n")
    write(tmp_path / "out.csv", read(tmp_path / "in.csv"), np.array([1, 2]), np.array([0.5, 0.25], np.float32))
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "Id;Easting;Northing;Height;Class;label;confidence",
        "007;1,5;2,0;3,25;roof;1;0,5",
        "010;4,0;5,5;6,0;wall;2;0,25",
    ]


def test_words_stay_text_in_a_spreadsheet(tmp_path):
    cloud = Cloud(np.eye(4, 3), fields={"=name": np.zeros(4)})
    write(tmp_path / "a.csv", cloud, np.array(["=1+1", "+a", "-b", "@c"]))
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows[0][3] == "'=name" and [row[-1] for row in rows[1:]] == ["'=1+1", "'+a", "'-b", "'@c"]


def test_other_programs_read_our_files(tmp_path):
    import laspy
    import pypcd4
    import trimesh

    points, labels = np.eye(3) / 2, np.array([0, 300, 7])
    cloud = Cloud(points, normals=np.eye(3), colour=np.eye(3), faces=np.array([[0, 1, 2]]))
    for suffix in (".ply", ".pcd", ".laz", ".xyz"):
        write(tmp_path / f"a{suffix}", cloud, labels)

    mesh = trimesh.load(tmp_path / "a.ply", process=False)
    assert np.array_equal(mesh.vertices, points) and mesh.faces.tolist() == [[0, 1, 2]]
    assert np.array_equal(mesh.visual.vertex_colors[:, :3], np.eye(3) * 255)
    pcd = pypcd4.PointCloud.from_path(tmp_path / "a.pcd").pc_data
    assert pcd["x"].dtype == np.float32 and pcd["normal_y"].tolist() == [0, 1, 0]
    assert pcd["rgb"].view(np.uint32).tolist() == [0xFF0000, 0xFF00, 0xFF] and pcd["label"].tolist() == [0, 300, 7]
    las = laspy.read(tmp_path / "a.laz")
    assert np.allclose(las.xyz, points) and np.array_equal(las["label"], labels) and las.red[0] == 65535
    assert np.allclose([las.header.mins, las.header.maxs], [[0] * 3, [0.5] * 3])
    assert np.array_equal(np.loadtxt(tmp_path / "a.xyz")[:, -1], labels)


def test_a_changed_cloud_is_written_as_changed(tmp_path):
    write(tmp_path / "a.ply", Cloud(np.eye(3)))
    write(tmp_path / "b.ply", replace(read(tmp_path / "a.ply"), points=np.eye(3) * 2))
    assert np.array_equal(read(tmp_path / "b.ply").points, np.eye(3) * 2)


@pytest.mark.parametrize(
    ("name", "cloud", "labels", "cause"),
    [
        ("a.obj", Cloud(np.eye(3)), None, "cannot be written"),
        ("a.ply", Cloud(np.eye(3)), np.zeros(2, int), "has 3 points"),
        ("a.las", Cloud(np.full((1, 3), np.nan)), None, "not finite"),
        ("a.ply", Cloud(np.eye(3), fields={"stamp": np.full(3, 2**60 + 1)}), None, "64-bit"),
    ],
)
def test_a_refused_write_leaves_the_old_file(name, cloud, labels, cause, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(PointweaveError, match=f"{name}: .*{cause}"):
        write(tmp_path / name, cloud, labels)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_output_suffix():
    suffixes = [output_suffix(name) for name in ("a.LAZ", "a.b.csv", "a.npy", "a.stl", "a.e57", "a.npz")]
    assert suffixes == [".LAZ", ".csv", ".npy", ".ply", ".ply", ".ply"]


def test_common_formats_import_no_heavy_library(tmp_path):
    script = """
import sys, numpy
from pointweave.io import Cloud, read, write
import pointweave.data.folders
for name in ("a.npy", "a.ply", "a.xyz"):
    write(name, Cloud(numpy.eye(3)))
    read(name)
print(sorted({"torch", "scipy", "trimesh", "laspy", "h5py", "pye57", "pyproj"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"


def test_large_laz_files_in_a_forked_worker(tmp_path):
    script = """
import multiprocessing, numpy
from pointweave.io import Cloud, read, write
def count(path):
    return len(read(path).points)
write("a.laz", Cloud(numpy.ones((250_000, 3))))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(count("a.laz"), pool.apply_async(count, ["a.laz"]).get(timeout=30))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split() == [b"250000"] * 2


def test_las_with_accents_in_its_header(tmp_path):
    write(path := tmp_path / "a.las", Cloud(np.eye(3)))
    path.write_bytes(path.read_bytes().replace(b"laspy", b"G\xe9o3D"))
    write(path, read(path), np.arange(3))
    assert read(path).labels.tolist() == [0, 1, 2]
