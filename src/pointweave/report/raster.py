"""A cloud as pixels. `templates/viewer.js` draws in the same way."""

import numpy as np

from pointweave.report.plots import AZIMUTH, ELEVATION, dot_radius, into_unit_sphere


def _seen(points: np.ndarray) -> np.ndarray:
    """Each point's place to the right, downwards and away from the eye."""
    x, y, z = points.T
    right, away = x * np.cos(AZIMUTH) + y * np.sin(AZIMUTH), y * np.cos(AZIMUTH) - x * np.sin(AZIMUTH)
    sine = np.sin(ELEVATION)
    cosine = np.cos(ELEVATION)
    return np.stack([right, -z * cosine - away * sine, away * cosine - z * sine], axis=1)


def rasterise(points: np.ndarray, colours: np.ndarray, side: int) -> np.ndarray:
    """An image (side, side, 3) of bytes: small balls on white, darker where something nearer stands beside them."""
    seen = _seen(into_unit_sphere(points))
    low = seen.min(0)
    high = seen.max(0)
    seen = (seen - (low + high) / 2) * (0.92 * side / ((high - low)[:2].max() or 1))
    centres = np.rint(seen[:, :2] + side / 2).astype(int) @ [1, side]
    radius = max(dot_radius(len(points)) * side, 1.5)
    reach = int(radius)

    depth = np.full(side * side, np.inf)
    owner = np.zeros(side * side, int)
    for down, right in np.ndindex(2 * reach + 1, 2 * reach + 1):
        if (bulge := radius**2 - (down - reach) ** 2 - (right - reach) ** 2) >= 0:
            pixels, distance = centres + (down - reach) * side + right - reach, seen[:, 2] - bulge**0.5
            np.minimum.at(depth, pixels, distance)
            nearest = np.flatnonzero(depth[pixels] == distance)
            owner[pixels[nearest]] = nearest

    drawn = np.flatnonzero(np.isfinite(depth))
    step = max(round(radius / 2), 2)
    behind = sum(
        np.clip(depth[drawn] - depth[drawn + shift], 0, 8 * step) for shift in (step, -step, step * side, -step * side)
    )
    image = np.full((side * side, 3), 255, np.uint8)
    image[drawn] = np.rint(255 * np.asarray(colours)[owner[drawn]] * np.exp(-0.035 * behind / step)[:, None])
    return image.reshape(side, side, 3)
