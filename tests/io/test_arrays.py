import zipfile

import h5py
import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import Cloud, read

POINTS = np.random.default_rng(0).random((40, 3))


def save(path, **arrays):
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update({f"scan/{name}": values for name, values in arrays.items()})
    return path


@pytest.mark.parametrize("array", [POINTS, POINTS.T, POINTS[None], np.asfortranarray(POINTS), POINTS.astype(">f8")])
def test_shapes_of_one_cloud(array, tmp_path):
    np.save(tmp_path / "a.npy", array)
    assert np.array_equal(read(tmp_path / "a.npy").points, POINTS)
    assert np.array_equal(Cloud.from_array(array).points, POINTS)


def test_further_columns():
    cloud = Cloud.from_array(np.hstack([POINTS, np.tile([0, 0, 1, 5], (40, 1))]))
    assert cloud.normals[0].tolist() == [0, 0, 1] and cloud.labels is None and cloud.fields["column7"][0] == 5


@pytest.mark.parametrize(
    "array", [np.zeros((5, 2)), np.zeros(9), np.zeros((0, 3)), np.zeros((2, 40, 3)), np.zeros((6, 99)), [["a"] * 3]]
)
def test_arrays_that_are_no_cloud(array):
    with pytest.raises(PointweaveError, match=r"the array: (has shape|holds no points|holds values)"):
        Cloud.from_array(array)


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_named_arrays(name, tmp_path):
    labels = np.array([b"seat", b"leg"] * 20)
    extras = {"normals": -POINTS, "colors": POINTS, "labels": labels[:, None], "faces": [[0, 1, 2]], "scale": 2}
    cloud = read(save(tmp_path / name, points=POINTS, **extras))
    assert np.array_equal(cloud.points, POINTS) and np.allclose(cloud.normals, -POINTS)
    assert np.allclose(cloud.colour, POINTS) and cloud.labels[:2].tolist() == ["seat", "leg"] and cloud.is_mesh
    assert np.array_equal(read(save(tmp_path / name, **dict(zip("xyz", POINTS.T, strict=True)))).points, POINTS)
    assert np.array_equal(read(save(tmp_path / name, anything=POINTS)).points, POINTS)
    with pytest.raises(PointweaveError, match="which array holds the points"):
        read(save(tmp_path / name, one=POINTS, other=POINTS))
    with pytest.raises(PointweaveError, match="has 40 points, but 'labels'"):
        read(save(tmp_path / name, points=POINTS, labels=np.arange(39)))


def test_pickles_are_never_loaded(tmp_path):
    class LeavesATrace:
        def __reduce__(self):
            return (tmp_path / "trace").touch, ()

    pickled = np.array([LeavesATrace()])
    np.save(tmp_path / "a.npy", pickled)
    with pytest.raises(PointweaveError, match="pickled"):
        read(tmp_path / "a.npy")
    with pytest.warns(UserWarning, match="skipped 'meta'"):
        assert len(read(save(tmp_path / "a.npz", points=POINTS, meta=pickled)).points) == 40
    assert not (tmp_path / "trace").exists()


def test_a_small_file_that_unpacks_past_the_limit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("points", (2_000_000_000, 3), "f4", chunks=True)
    with pytest.raises(PointweaveError, match="the limit is 50,000,000"):
        read(tmp_path / "a.h5")


def test_unused_arrays_are_not_read_and_do_not_count(tmp_path):
    with h5py.File(save(tmp_path / "a.h5", points=POINTS), "a") as file:
        for group in ("left", "right"):
            file.create_dataset(f"{group}/video", (2_000_000_000, 64), "f4", chunks=True)
    with (
        zipfile.ZipFile(save(tmp_path / "a.npz", points=POINTS), "a") as archive,
        archive.open("video.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(
            file, {"shape": (2_000_000_000, 64), "descr": "<f4", "fortran_order": False}
        )
    for name in ("a.h5", "a.npz"):
        assert np.array_equal(read(tmp_path / name).points, POINTS)


def test_hdf5_fill_values_are_gaps(tmp_path):
    with h5py.File(save(tmp_path / "a.h5", points=POINTS, labels=np.arange(40), intensity=np.arange(40)), "a") as file:
        file["scan/labels"].attrs["_FillValue"] = 1
        file["scan/intensity"].attrs["missing_value"] = [2, 3]
    cloud = read(tmp_path / "a.h5")
    assert cloud.labels[:3].tolist() == [0, -1, 2] and np.flatnonzero(np.isnan(cloud.intensity)).tolist() == [2, 3]
