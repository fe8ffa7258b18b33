"""What Open3D, PDAL, CloudCompare and Excel were seen, or are documented, to need of our files."""

import codecs

import laspy
import numpy as np
import pypcd4
import pytest

from pointweave.io import Cloud, read, write

POINTS = np.array([[0.5, 1, 2], [3, 4.25, 5], [6, 7, 8.125]])
BYTES = np.array([[255, 0, 51], [1, 2, 3], [40, 50, 60]])


def properties(path):
    lines = path.read_bytes().partition(b"end_header")[0].decode().splitlines()
    return {line.split()[-1]: line.split()[1] for line in lines if line.startswith("property")}


def text_ply(path, declared, rows):
    header = "".join(f"property {each}\n" for each in declared)
    np.savetxt(path, rows, header=f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n{header}end_header", comments="")
    return path


@pytest.mark.parametrize("labels", [[4, -1, 5], ["b", "", "a"]])
def test_ply_has_one_scalar_copy_however_often_it_is_written(labels, tmp_path):
    write(path := tmp_path / "a.ply", Cloud(POINTS), np.array(labels), np.array([0.1, 0.2, 0.3]))
    first = path.read_bytes()
    assert list(properties(path))[3:] == ["label", "confidence", "scalar_label", "scalar_confidence"]
    cloud = read(path)
    assert (cloud.labels.tolist(), cloud.label_field, list(cloud.fields)) == (labels, "label", ["confidence"])
    write(path, cloud)
    assert path.read_bytes() == first
    write(path, cloud, np.arange(3), np.ones(3))
    assert list(read(path).fields) == ["original_label", "original_confidence", "confidence"]


def test_an_edited_label_wins_over_its_stale_copy(tmp_path):
    declared = ["float x", "float y", "float z", "int scalar_label", "int label"]
    cloud = read(text_ply(tmp_path / "a.ply", declared, np.c_[POINTS, [1, 1, 1], [1, 2, 1]]))
    assert cloud.labels.tolist() == [1, 2, 1] and cloud.fields["scalar_label"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("shift", "dtype"), [(0, np.float32), (5e6 + 0.001, np.float64)])
def test_pcd_coordinates_are_as_narrow_as_loses_nothing(shift, dtype, tmp_path):
    points = POINTS + np.array([shift, 0, 0])
    header = "FIELDS X Y Z\nSIZE 8 8 4\nTYPE F F F\nPOINTS 3\nDATA ascii"
    np.savetxt(path := tmp_path / "a.pcd", points, header=header, comments="")
    write(path, read(path), np.arange(3))
    stored = pypcd4.PointCloud.from_path(path).pc_data
    assert [stored.dtype[axis] for axis in "xyz"] == [dtype] * 3 and np.array_equal(read(path).points, points)


@pytest.mark.parametrize(("step", "kind"), [(1, "uchar"), (256, "uchar"), (257, "uchar"), (250, "ushort")])
def test_bytes_in_16_bit_colour_are_written_as_bytes(step, kind, tmp_path):
    declared = ["float x", "float y", "float z", "ushort red", "ushort green", "ushort blue"]
    cloud = read(text_ply(tmp_path / "a.ply", declared, np.c_[POINTS, BYTES * step]))
    for path in (tmp_path / "b.ply", tmp_path / "b.pcd"):
        write(path, cloud)
        np.testing.assert_allclose(read(path).colour, BYTES / 255 if kind == "uchar" else cloud.colour, atol=1e-7)
    assert properties(tmp_path / "b.ply")["red"] == kind
    assert ("rgb" in pypcd4.PointCloud.from_path(tmp_path / "b.pcd").fields) == (kind == "uchar")


def test_a_new_las_file_has_the_wkt_bit_and_an_old_one_keeps_its_version(tmp_path):
    write(tmp_path / "new.las", Cloud(POINTS, fields={"las:flag": np.arange(3)}))
    new = laspy.read(tmp_path / "new.las")
    assert new.header.global_encoding.wkt and new["las_flag"].tolist() == [0, 1, 2]
    old = laspy.create(point_format=0, file_version="1.2")
    old.X = np.arange(3)
    old.write(path := tmp_path / "old.las")
    write(path, read(path), np.arange(3), colour=True)
    header = laspy.read(path).header
    assert str(header.version) == "1.2" and not header.global_encoding.wkt


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt"])
@pytest.mark.parametrize(
    ("fields", "label", "is_marked"),
    [
        ({}, "wing", False),
        ({}, "机翼", True),
        ({"Höhe": np.ones(3)}, "wing", True),
        ({"note": np.array(["a", "b", "Ж"])}, "wing", True),
        ({"note": np.array(["a", "b", "Ж"], object)}, "wing", True),
        ({"note": np.array(["a", "b", "Ж"], np.dtypes.StringDType())}, "wing", True),
    ],
)
def test_text_that_is_not_ascii_has_the_mark_that_excel_needs(suffix, fields, label, is_marked, tmp_path):
    write(path := tmp_path / f"a{suffix}", Cloud(POINTS, fields=fields), np.array(["a", "b", label]))
    assert path.read_bytes().startswith(codecs.BOM_UTF8) == is_marked
    cloud = read(path)
    assert cloud.labels[2] == label and all(cloud.fields[name].tolist() == fields[name].tolist() for name in fields)
