import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import Cloud, read, side_files, write

SQUARES = "OFF\n6 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n2 0 0\n2 1 0\n4 0 1 2 3\n4 1 4 5 2\n"


@pytest.mark.parametrize("name", ["label", "scalar_Label", "Class", "part", "segment_id", "Classification"])
def test_label_fields_by_name(name, tmp_path):
    (tmp_path / "a.csv").write_text(f"x,y,z,{name}\n0,0,0,200\n1,1,1,-1\n")
    cloud = read(tmp_path / "a.csv")
    assert (cloud.labels.tolist(), cloud.label_field, cloud.fields) == ([200, -1], name, {})


def test_choosing_the_field(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,classification,label,Material\n0,0,0,2,7,oak\n1,1,1,2,8,-1\n")
    assert read(tmp_path / "a.csv").labels.tolist() == [7, 8]
    assert read(tmp_path / "a.csv", label="material").labels.tolist() == ["oak", ""]
    for label in ("colour", 1, 0, 7):
        with pytest.raises(PointweaveError, match=r"cannot take labels.* 6 Material"):
            read(tmp_path / "a.csv", label=label)


def test_fractions_are_no_labels_but_the_points_are_read(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,label\n0,0,0,0.5\n")
    with pytest.warns(UserWarning, match="cannot be labels"):
        cloud = read(tmp_path / "a.csv")
    assert cloud.labels is None and cloud.label_field is None and cloud.fields["label"].tolist() == [0.5]
    with pytest.raises(PointweaveError, match="cannot be labels"):
        read(tmp_path / "a.csv", label="label")


@pytest.mark.parametrize(
    ("cloud_name", "side_name"),
    [("a.xyz", "a.seg"), ("a.b.npy", "a.b.labels"), ("a.las", "a.seg"), ("points/a.pts", "points_label/a.seg")],
)
def test_side_files(cloud_name, side_name, tmp_path):
    path, side = tmp_path / cloud_name, tmp_path / side_name
    write(path, Cloud(np.eye(3)))
    assert side_files(path) == []
    side.parent.mkdir(exist_ok=True)
    side.write_text("3\r\n-1\r\n7.0\r\n\r\n")
    assert side_files(path) == [side] and read(path).labels.tolist() == [3, -1, 7]

    write(path, read(path), np.array([0, 1, 2]))
    assert read(path).labels.tolist() == [0, 1, 2] and read(path).fields["original_label"].tolist() == [3, -1, 7]


def test_a_side_file_of_the_wrong_length(tmp_path):
    (tmp_path / "a.off").write_text(SQUARES)
    (tmp_path / "a.seg").write_text("1\n2\n3\n")
    with pytest.raises(PointweaveError, match=r"a.seg: has 3 labels, but a.off has 6 points and 2 faces"):
        read(tmp_path / "a.off")


def test_face_labels_survive_prediction(tmp_path):
    (tmp_path / "a.off").write_text(SQUARES)
    (tmp_path / "a.seg").write_text("left side\nright\n")
    cloud = read(tmp_path / "a.off")
    assert cloud.labels is None and cloud.face_labels.tolist() == ["left side"] * 2 + ["right"] * 2

    write(tmp_path / "out.ply", cloud, np.arange(6))
    assert read(tmp_path / "out.ply").labels.tolist() == list(range(6))
    assert np.array_equal(read(tmp_path / "out.ply", label="original_label").face_labels, cloud.face_labels)


def test_words_are_trimmed_and_composed_but_keep_their_case(tmp_path):
    write(tmp_path / "a.npy", Cloud(np.eye(4, 3)), np.array(["Tür", " Tu\u0308r\u00a0", "tür", " "]))
    assert read(tmp_path / "a.npy").labels.tolist() == ["Tür", "Tür", "tür", ""]
