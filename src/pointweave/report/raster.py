"""A cloud as pixels. `templates/renderer.js` draws in the same way."""

from collections.abc import Sequence

import numpy as np

from pointweave.report.framing import OBLIQUE, Direction, bulk, dot_radius, middle_and_size

_LARGEST_RADIUS = 0.012  # Of a dot, as a share of the image.
# Steps to the right and down, and how much a nearer point there darkens. Light comes from the upper left.
_SHADOWS = ((-1, 0, 0.11), (0, -1, 0.11), (1, 0, 0.035), (0, 1, 0.035))
_FAR, _FAR_WEIGHT = 1 / 120, 0.7  # A second, wider shadow lifts trees and houses off the ground.


def _seen(points: np.ndarray, direction: Direction) -> np.ndarray:
    """Each point's place to the right, downwards and away from the eye."""
    x, y, z = points.T
    azimuth, elevation = direction
    right, away = x * np.cos(azimuth) + y * np.sin(azimuth), y * np.cos(azimuth) - x * np.sin(azimuth)
    sine = np.sin(elevation)
    cosine = np.cos(elevation)
    return np.stack([right, -z * cosine - away * sine, away * cosine - z * sine], axis=1)


def rasterise(
    points: np.ndarray,
    colourings: Sequence[np.ndarray],
    side: int,
    direction: Direction = OBLIQUE,
    dot_scale: float = 1,
) -> list[np.ndarray]:
    """For each array of colours, an RGBA image of bytes that the cloud fills, about `side` pixels at its longest."""
    middle, size = middle_and_size(points)
    seen = _seen((points - middle) / size, direction)
    low, high = (corner[:2] for corner in bulk(seen))
    rows = np.flatnonzero(((seen[:, :2] >= low) & (seen[:, :2] <= high)).all(axis=1))
    scale = side / ((high - low).max() or 1)
    radius = max(min(dot_scale * dot_radius(points) * scale, _LARGEST_RADIUS * side), 1.5)
    near = round(radius / 2)
    far = max(round(_FAR * side), 2 * near)
    margin = int(radius) + far + 1
    width, height = np.ceil((high - low) * scale).astype(int) + 2 * margin
    centres = np.rint((seen[rows, :2] - low) * scale + margin).astype(int) @ [1, width]
    depth, owner = _nearest(centres, seen[rows, 2] * scale, radius, width, height)

    drawn = np.flatnonzero(np.isfinite(depth))
    shadow = sum(
        share
        * weight
        * np.log2(1 + np.clip((depth[drawn] - depth[drawn + step * (right + down * width)]) / step, 0, 16))
        for step, share in ((near, 1), (far, _FAR_WEIGHT))
        for right, down, weight in _SHADOWS
    )
    images = []
    for colours in colourings:
        image = np.zeros((height * width, 4), np.uint8)
        image[drawn, :3] = np.rint(255 * np.asarray(colours)[rows[owner[drawn]]] * np.exp(-shadow)[:, None])
        image[drawn, 3] = 255
        images.append(image.reshape(height, width, 4))
    return images


def _nearest(
    centres: np.ndarray, distances: np.ndarray, radius: float, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the distance and the number of the nearest disc that covers it."""
    depth = np.full(width * height, np.inf)
    owner = np.zeros(width * height, int)
    reach = range(-int(radius), int(radius) + 1)
    for shift in (right + down * width for right in reach for down in reach if right**2 + down**2 <= radius**2):
        pixels = centres + shift
        np.minimum.at(depth, pixels, distances)
        nearest = np.flatnonzero(depth[pixels] == distances)
        owner[pixels[nearest]] = nearest
    return depth, owner
