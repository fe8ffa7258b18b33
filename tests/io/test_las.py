import laspy
import numpy as np
import pytest
from laspy.vlrs.known import ExtraBytesVlr

from pointweave.io import read, write


def with_extras(*dimensions, **values):
    las = laspy.create(point_format=6)
    las.add_extra_dims(list(dimensions))
    las.X = np.arange(3)
    for name, stored in values.items():
        las.points.array[name] = stored
    return las


def descriptions(path):
    [record] = laspy.read(path).vlrs.get("ExtraBytesVlr")
    return {each.format_name(): each for each in record.extra_bytes_structs}


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("repeated", [0, 1])
def test_every_extra_bytes_record_is_read_and_kept(suffix, repeated, tmp_path):
    dimensions = laspy.ExtraBytesParams("range", "f4"), laspy.ExtraBytesParams("part", "u2")
    las = with_extras(*dimensions, range=[1.5, 2, 3], part=[7, 8, 300])
    [first], second = las.vlrs.get("ExtraBytesVlr"), ExtraBytesVlr()
    second.extra_bytes_structs = first.extra_bytes_structs[1 - repeated :]
    del first.extra_bytes_structs[1]
    las.vlrs.append(second)
    las.write(path := tmp_path / f"a{suffix}")
    cloud = read(path)
    assert cloud.labels.tolist() == [7, 8, 300] and cloud.fields["range"].tolist() == [1.5, 2, 3]
    write(path, cloud, np.arange(3))
    assert list(descriptions(path)) == ["range", "part", "label"] and laspy.read(path)["part"].tolist() == [7, 8, 300]


def test_declared_no_data_is_a_gap_and_is_written_back_as_it_was(tmp_path):
    label = laspy.ExtraBytesParams("label", "u1", no_data=[255])
    strength = laspy.ExtraBytesParams("Reflectance", "i2", scales=[0.5], offsets=[1], no_data=[-9999])
    with_extras(label, strength, label=[1, 255, 2], Reflectance=[4, 6, -9999]).write(path := tmp_path / "a.las")
    cloud = read(path)
    assert cloud.labels.tolist() == [1, -1, 2]
    np.testing.assert_array_equal(cloud.intensity, [3, 4, np.nan])

    write(path, cloud, np.array([255, 0, 1]))
    stored, described = laspy.read(path).points.array, descriptions(path)
    assert stored["original_label"].tolist() == [1, 255, 2] and stored["Reflectance"].tolist() == [4, 6, -9999]
    assert described["original_label"].no_data == 255 and described["Reflectance"].no_data == -9999
    assert read(path).labels.tolist() == [255, 0, 1] and described["label"].max is None


def test_bytes_that_no_record_describes_are_kept(tmp_path):
    dimensions = laspy.ExtraBytesParams("part", "u1"), laspy.ExtraBytesParams("unknown", "5u1")
    las = with_extras(*dimensions, part=[1, 2, 3], unknown=np.arange(15).reshape(3, 5))
    del las.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[1]
    las.write(path := tmp_path / "a.las")
    write(path, read(path), np.arange(3))
    assert read(path).fields["ExtraBytes"].ravel().tolist() == list(range(15))
