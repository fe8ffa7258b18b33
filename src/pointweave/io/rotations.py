"""Poses, as E57 and glTF store them."""

import numpy as np

from pointweave.io.table import unit_rows


def rotation_matrices(quaternions: np.ndarray) -> np.ndarray:
    """(N, 3, 3) from (N, 4), each x y z w of any length. All zeros, which some scanners write, is no rotation."""
    x, y, z, w = unit_rows(np.asarray(quaternions, np.float64)).T
    zero = np.zeros_like(x)
    cross = np.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=1).reshape(-1, 3, 3)
    return np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross
