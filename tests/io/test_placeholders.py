"""Values that stand for nothing are not taken for data, and are written back all the same."""

from dataclasses import replace

import laspy
import numpy as np
import pytest

from pointweave.io import Cloud, read, write

POINTS = np.random.default_rng(0).uniform(70, 71, (20, 3)).round(3)
WITH_ZEROS = np.vstack([np.zeros((3, 3)), POINTS])


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".npy", ".csv"])
def test_repeated_zeros_are_no_points_but_are_written_back(suffix, tmp_path):
    cloud = Cloud.from_array(WITH_ZEROS)
    for name in ("a", "b"):  # from another format, and then from its own
        write(path := tmp_path / f"{name}{suffix}", cloud, np.arange(23))
        cloud = read(path)
        assert np.isnan(cloud.points[:3]).all() and not cloud.stored_points[:3].any()
        np.testing.assert_allclose([cloud.points[3:], cloud.stored_points[3:]], [POINTS] * 2, rtol=0, atol=1e-9)


def test_zeros_that_are_points(tmp_path):
    for points in (WITH_ZEROS[2:], np.tile(WITH_ZEROS[2:], (3, 1)), np.repeat(WITH_ZEROS[2:], 2, axis=0)):
        assert np.array_equal(Cloud.from_array(points).points, points)
    write(tmp_path / "a.ply", Cloud(WITH_ZEROS, faces=np.array([[0, 3, 4]])))
    assert np.array_equal(read(tmp_path / "a.ply").points, WITH_ZEROS)


def test_stored_points_follow_a_change():
    cloud = Cloud.from_array(WITH_ZEROS)
    assert np.array_equal(replace(cloud, labels=np.arange(23)).stored_points, WITH_ZEROS)
    assert np.array_equal(replace(cloud, points=cloud.points * 2).stored_points, WITH_ZEROS * 2)
    assert np.array_equal(replace(cloud, points=POINTS).stored_points, POINTS)
    assert not WITH_ZEROS[:3].any()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".npy", ".csv"])
def test_features_that_are_all_zero_are_absent_but_are_written_back(suffix, tmp_path):
    zeros = np.zeros((20, 3), np.float32)
    write(path := tmp_path / f"a{suffix}", Cloud(POINTS, zeros, zeros, zeros[:, 0]))
    cloud = read(path)
    assert cloud.features == [] and cloud.normals is cloud.colour is cloud.intensity is None
    for output in (path, tmp_path / "b.npy"):
        write(output, cloud, np.arange(20))
        kept = read(output).fields
        assert {"red", "intensity"} <= set(kept) and {"nx", "normal_x"} & set(kept)


def test_a_blank_intensity_gives_way_to_another_field():
    records = np.rec.fromarrays([*POINTS.T, np.zeros(20), np.arange(20)], names="x,y,z,intensity,reflectance")
    assert Cloud.from_array(records).intensity.tolist() == list(range(20))


@pytest.mark.parametrize("point_format", [1, 6])
def test_las_flags_and_classes(point_format, tmp_path):
    las = laspy.create(point_format=point_format)
    las.X, las.classification, las.withheld = np.arange(4), np.array([0, 7, 18, 2]), np.array([0, 0, 0, 1])
    las.write(path := tmp_path / "a.las")
    assert read(path).labels.tolist() == [0, 7, 18, 2]
    write(path, read(path), np.arange(4))
    cloud = replace(read(path), labels=None)
    assert cloud.las_classes.tolist() == [0, 7, 18, 2] and np.flatnonzero(cloud.withheld).tolist() == [3]
    write(tmp_path / "a.ply", cloud)
    assert read(tmp_path / "a.ply").withheld is read(tmp_path / "a.ply").las_classes is None
