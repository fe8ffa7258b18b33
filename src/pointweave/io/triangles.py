"""Splitting polygons into triangles."""

import numpy as np

from pointweave.io.table import Lists, fits, runs


def triangulate(polygons: Lists | None, points: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The triangles (F, 3), and the polygon that each came from. One of n corners gives n - 2."""
    if polygons is None or not np.any(polygons.sizes > 2):
        return None, None
    if not (fits(polygons.values, np.uint32) and polygons.values.max() < len(points)):
        raise ValueError(f"has a face that names a vertex other than its {len(points):,}")
    counts = np.maximum(polygons.sizes - 2, 0)
    starts = polygons.starts
    polygon = np.repeat(np.arange(len(counts)), counts)
    second = runs(starts + 1, counts)
    triangles = polygons.values[np.stack([starts[polygon], second, second + 1], axis=1)].astype(np.int64)
    if counts.max() > 1:
        firsts = np.cumsum(counts) - counts
        for number, normal in zip(*_folded_fans(points[triangles], polygon), strict=True):
            corners = polygons.values[starts[number] :][: polygons.sizes[number]]
            triangles[firsts[number] :][: counts[number]] = corners[_clip_ears(points[corners.astype(int)], normal)]
    return triangles, polygon


def _folded_fans(triangles: np.ndarray, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The polygons whose fan spills over their edge, as a concave one's may, and their normals."""
    own = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    whole = np.stack([np.bincount(polygon, axis) for axis in own.T], axis=1)
    shared = whole[polygon]
    folded = np.unique(polygon[(own * shared).sum(1) < -1e-6 * (shared * shared).sum(1)])
    return folded, whole[folded]


def _clip_ears(corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Places (n - 2, 3) among the corners (n, 3). Corners in a line leave triangles of no area."""
    from mapbox_earcut import triangulate_float64

    flat = np.delete(corners, np.abs(normal).argmax(), axis=1)
    ears = triangulate_float64(np.ascontiguousarray(flat), np.array([len(flat)], np.uint32)).reshape(-1, 3)
    first, second, third = corners[ears.T]
    ears = np.where((np.cross(second - first, third - first) @ normal)[:, None] < 0, ears[:, ::-1], ears)
    return np.pad(ears, [(0, len(corners) - 2 - len(ears)), (0, 0)])
