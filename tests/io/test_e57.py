import numpy as np
import pye57

from pointweave.io import read


def test_scans_are_posed_and_joined_and_invalid_points_keep_their_rows(tmp_path):
    scan = {"cartesianX": np.array([1.0, 2]), "cartesianY": np.zeros(2), "cartesianZ": np.zeros(2)}
    quarter_turn = np.array([1, 0, 0, 1]) / 2**0.5
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(scan | {"cartesianInvalidState": np.array([0, 2], np.int8)})
        file.write_scan_raw(scan, rotation=quarter_turn, translation=np.array([0, 0, 5.0]))
    expected = [[1, 0, 0], [np.nan] * 3, [0, 1, 5], [0, 2, 5]]
    np.testing.assert_allclose(read(tmp_path / "a.e57").points, expected, atol=1e-9)


def test_a_zero_quaternion_is_no_rotation_and_zeros_are_not_moved(tmp_path):
    scan = {"cartesianX": np.array([1.0, 2, 0, 0]), "cartesianY": np.zeros(4), "cartesianZ": np.zeros(4)}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(scan, rotation=np.zeros(4), translation=np.array([0, 0, 5.0]))
    np.testing.assert_array_equal(read(tmp_path / "a.e57").points, [[1, 0, 5], [2, 0, 5], [np.nan] * 3, [np.nan] * 3])
