"""Files as real tools write them."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pytest

from pointweave.io import output_suffix, read, write

# The attribute that a manifest entry lists, and where we put it.
ROLES = {
    "normals": {"nx", "normal_x", "normals", "NORMAL", "nor:normalX"},
    "colour": {"red", "Red", "r", "rgb", "rgba", "colour", "colorRed", "col3"},
    "intensity": {"intensity", "Intensity"},
}


def manifest(shared):
    entries = json.loads((shared / "formats/public/manifest.json").read_text())
    assert len(entries) > 40
    return [(shared / "formats/public" / entry["file"], entry) for entry in entries]


def test_public_files_match_their_manifest(shared):
    for path, entry in manifest(shared):
        cloud = read(path)
        finite = cloud.points[np.isfinite(cloud.points).all(axis=1)]
        assert cloud.points.dtype == np.float64
        assert (len(cloud.points), len(finite)) == (entry["rows"], entry["points"]), path
        bounds = [finite.min(axis=0), finite.max(axis=0)]
        np.testing.assert_allclose(bounds, [entry["bbox_min"], entry["bbox_max"]], rtol=0, atol=1e-6, err_msg=str(path))
        assert cloud.is_mesh == (entry["kind"] == "mesh"), path
        if cloud.is_mesh:
            assert len(cloud.source.polygons.sizes) == entry["faces"], path
        for role, spellings in ROLES.items():
            listed = spellings & set(entry["attributes"])
            is_blank = any(not cloud.fields[name].any() for name in spellings & set(cloud.fields))
            assert (getattr(cloud, role) is not None) == bool(listed and not is_blank), (path, role)


def test_public_files_keep_everything_when_labelled(shared, tmp_path):
    for path, _ in manifest(shared):
        cloud = read(path)
        labels = np.arange(len(cloud.points)) % 300 - 1
        write(output := tmp_path / f"out{output_suffix(path)}", cloud, labels)
        again = read(output)
        np.testing.assert_array_equal(again.labels, labels)
        if cloud.colour is not None:  # the byte 255 times 256 reads as a little under 1, and is written as 255
            np.testing.assert_allclose(again.colour, cloud.colour, rtol=1 / 255, err_msg=str(path))
        for role in ("points", "normals", "intensity", "faces"):
            np.testing.assert_array_equal(getattr(again, role), getattr(cloud, role), f"{path} {role}")
        for name, values in cloud.fields.items():
            np.testing.assert_array_equal(again.fields[name.replace(":", "_")], values, f"{path} {name}")
        if cloud.labels is not None:
            np.testing.assert_array_equal(again.fields[cloud.label_field], cloud.labels)


def test_las_keeps_its_coordinate_system(shared, tmp_path):
    import laspy

    for name in ("pdal_epsg_4326.las", "laspy_1_4_w_evlr.laz"):
        cloud = read(shared / "formats/public" / name)
        write(tmp_path / name, cloud, np.zeros(len(cloud.points), int), colour=True)
        records = [
            {(record.user_id, record.record_id) for record in [*las.vlrs, *(las.evlrs or [])]}
            for las in map(laspy.read, (shared / "formats/public" / name, tmp_path / name))
        ]
        assert records[0] and records[0] <= records[1]


def test_one_table_saved_in_many_ways(shared):
    expected = np.loadtxt(shared / "formats/text/comma.txt", delimiter=",")[:, :3]
    paths = list((shared / "formats/text").iterdir())
    assert len(paths) > 20
    for path in paths:
        with warnings.catch_warnings(record=True) as reported:
            warnings.simplefilter("always")
            np.testing.assert_array_equal(read(path).points, expected, str(path))
        assert len(reported) == (path.name == "title_rows.txt")
    assert set(read(shared / "formats/text/cp1252.txt", label="Qualität").labels) >= {"Tür", "façade"}


def test_cloudcompare_files_agree(shared):
    folder = shared / "formats/tool_written"
    expected = read(folder / "cc_be.ply")
    assert len(expected.points) == 1000
    for cloud in (read(folder / "cc_ascii.ply"), read(folder / "cc_hdr_count.txt"), read(folder / "cc_plain.txt", 7)):
        np.testing.assert_array_equal(cloud.labels, expected.labels)
        np.testing.assert_array_equal(cloud.colour, expected.colour)
        np.testing.assert_allclose(cloud.normals, expected.normals, atol=1e-5)
    np.testing.assert_allclose(read(folder / "cc_plain.txt").points, expected.points, rtol=0, atol=1e-6)


def test_pcl_files_agree(shared):
    folder = shared / "formats"
    for written, original in [("ascii", "bun0"), ("bin", "bun0"), ("nocam", "milk_color")]:
        ply, pcd = read(folder / f"tool_written/pcltool_{written}.ply"), read(folder / f"public/pcl_{original}.pcd")
        np.testing.assert_allclose(ply.points, pcd.points, atol=1e-7)
        np.testing.assert_array_equal(ply.colour, pcd.colour)
    assert len(read(folder / "tool_written/pcltool_rgb_ascii.pcd").colour) == 12_909


def test_glued_off_header(shared):
    cloud = read(shared / "formats/glued_header.off")
    assert (len(cloud.points), len(cloud.faces)) == (700, 664)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_damaged_files_are_named_under_a_memory_cap(shared):
    script = """
import resource, sys
from pointweave.errors import PointweaveError
from pointweave.io import read
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        read(path)
    except PointweaveError as error:
        print(error)
"""
    paths = sorted((shared / "formats/damaged").iterdir())
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, timeout=60)
    assert result.stderr == ""
    for path, message in zip(paths, result.stdout.splitlines(), strict=True):
        cause = {"empt": "is empty", "half": "cut short", "huge": "the limit"}[path.name[:4]]
        assert message.startswith(f"{path}: ") and cause in message
