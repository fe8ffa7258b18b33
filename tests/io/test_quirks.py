"""Files that are odd, but that real programs write."""

import json
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import finite_rows, output_suffix, read, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

XYZ = "property float x\nproperty float y\nproperty float z\n"
TWO_POINTS = {
    "a.ply": f"ply\nformat ascii 1.0\nelement vertex 2\n{XYZ}end_header\n1 2 3\n4 {{}} 6\n",
    "a.pcd": "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 2\nDATA ascii\n1 2 3\n4 {} 6\n",
    "a.off": "OFF\n2 0 0\n1 2 3\n4 {} 6 # a note\n",
    "a.obj": "v 1 2 3\nv 4 {} 6\n",
    "a.stl": "solid\nfacet\nvertex 1 2 3\nvertex 4 {} 6\nvertex 7 8 9\nendfacet\nendsolid\n",
    "a.csv": "1,2,3\n4,{},6\n",
}
NANS = ["-nan(ind)", "nan(snan)", "-NAN(IND)", "1.#QNAN", "-1.#QNAN0", "-1.#IND00", "1.#QNAN0e+000", "1.#QO"]


@pytest.mark.parametrize("name", TWO_POINTS)
def test_windows_spellings_of_nan(name, tmp_path):
    for spelling, value in (dict.fromkeys(NANS, np.nan) | {"1.#INF00": np.inf, "-1.#INF": -np.inf}).items():
        (tmp_path / name).write_text(TWO_POINTS[name].format(spelling))
        np.testing.assert_array_equal(read(tmp_path / name).points[:2], [[1, 2, 3], [4, value, 6]], spelling)


@pytest.mark.parametrize("per_line", [1, 2, 5, 99])
def test_ply_values_may_break_anywhere(per_line, tmp_path):
    header = f"ply\nformat ascii 1.0\nelement vertex 3\n{XYZ}element face 1\nproperty list uchar int vertex_indices\n"
    values = ["1", "0", "0", "0", "1", "0", "0", "0", "1", "3", "2", "1", "0"]
    body = "".join(" ".join(values[start : start + per_line]) + "\n" for start in range(0, 13, per_line))
    (path := tmp_path / "a.ply").write_text(f"{header}end_header\n{body}")
    assert np.array_equal(read(path).points, np.eye(3)) and read(path).faces.tolist() == [[2, 1, 0]]
    path.write_text(f"{header}end_header\n{body[:-2]}")
    with pytest.raises(PointweaveError, match=r"damaged points|cut short"):
        read(path)


@pytest.mark.parametrize(("kind", "body"), [("ascii", b"1 2 3 9\n"), ("binary", np.float32([1, 2, 3, 9]).tobytes())])
def test_pcd_fields_of_no_values(kind, body, tmp_path):
    header = f"FIELDS x y z _ intensity\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 0 1\nPOINTS 1\nDATA {kind}\n"
    (tmp_path / "a.pcd").write_bytes(header.encode() + body)
    cloud = read(tmp_path / "a.pcd")
    assert cloud.points.tolist() == [[1, 2, 3]] and cloud.intensity.tolist() == [9] and not cloud.fields


def test_one_obj_vertex_with_no_colour(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 1 1 0 0\nv 0 1 0\nv 1 0 0 0 0 1\n")
    with pytest.warns(UserWarning, match="no colour for 1 .* vertex 2"):
        assert read(tmp_path / "a.obj").colour.tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 1]]


def test_files_that_users_of_other_tools_reported(shared, tmp_path):
    folder = shared / "formats/reported"
    expected = json.loads((folder / "expected.json").read_text())
    files = {name: entry["right"] for name, entry in expected.items() if (folder / name).is_file()}
    assert len(files) >= 13
    for name, right in files.items():
        with pytest.warns(UserWarning, match="line 701") if name == "control_character.txt" else nullcontext():
            cloud = read(folder / name)
        points = cloud.points[finite_rows(cloud.points)]
        write(output := tmp_path / f"out{output_suffix(name)}", cloud, np.zeros(len(cloud.points), int))
        found = {
            "points": len(points),
            "rows": len(cloud.points),
            "low": points.min(axis=0),
            "high": points.max(axis=0),
            "labels": cloud.labels is not None and Counter(map(str, cloud.labels)),
            "colour_mean": cloud.colour is not None and cloud.colour.mean(axis=0),
            "intensity_mean": cloud.intensity is not None and cloud.intensity.mean(),
            "features": "colour" if "colour" in cloud.features else "no colour",
            "first_line_of_output": output.read_bytes().partition(b"\n")[0].decode("latin-1"),
        }
        for key in right.keys() - {"label"}:  # which takes a model
            assert found[key] == pytest.approx(right[key], abs=1e-3 if "mean" in key else 1e-6), (name, key)
        assert np.array_equal(read(output).stored_points, cloud.stored_points), name
    assert np.ptp(read(folder / "degrees.las").lengths, axis=0) == pytest.approx([0.46, 0.46, 0.95], abs=0.02)
    assert set(read(folder / "pointcept/train/item0/coord.npy").labels) == set(expected["pointcept"]["right"]["parts"])
