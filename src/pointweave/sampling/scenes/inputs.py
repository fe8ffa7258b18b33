"""What a network is shown of a scene's points. Each value depends only on the points nearby, never on the file."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pointweave.config import Preprocessing
from pointweave.config.terms import CELLS_PER_UNIT, FLOOR_SCALES

_COLUMN = 2  # Cells along a column of the floor's raster.
_PIT = 3.0  # A column that lies this many cells under all but one of those around it holds noise.
_LEAST_HEIGHT = 0.25  # In cells. Above this, heights count by their logarithm.
_INTENSITY_COLUMNS, _INTENSITY_RADIUS = 4, 3
_MOST_DEVIATIONS = 4


def network_input(points: np.ndarray, values: np.ndarray, shown: np.ndarray, settings: Preprocessing) -> Tensor:
    """(len(shown), channels) for some of `points` (n, 3), which are in cells and have the features `values`."""
    raster = _Raster(points)
    cloud = np.empty((len(shown), len(settings.network_channels)), np.float32)
    cloud[:, :3] = points.take(shown, 0) / CELLS_PER_UNIT
    features = cloud[:, 3 : settings.channels]
    features[:] = values.take(shown, 0)
    for name, columns in settings.columns.items():
        if name in settings.fields:
            mean, deviation = settings.fields[name]
            features[:, columns] = ((features[:, columns] - mean) / deviation).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        elif name == "intensity":
            features[:, columns.start] = _contrast(values[:, columns.start], raster, shown)
    result = torch.from_numpy(cloud)
    result[:, 3 : settings.channels].nan_to_num_(0, 0, 0)
    heights = _floors(points[:, 2], raster).take(raster.columns[shown], 1)
    np.subtract(points[:, 2].take(shown), heights, out=heights)
    cloud[:, settings.channels :] = np.copysign(np.log(np.abs(heights) * (1 / _LEAST_HEIGHT) + 1) / 2, heights).T
    return result


class _Raster:
    """The column that each point lies in."""

    def __init__(self, points: np.ndarray) -> None:
        x, y = (np.floor(points[:, axis] / _COLUMN).astype(np.int32) for axis in (0, 1))
        for axis in x, y:
            axis -= axis.min() // _INTENSITY_COLUMNS * _INTENSITY_COLUMNS
        self.shape = tuple((int(axis.max()) // _INTENSITY_COLUMNS + 1) * _INTENSITY_COLUMNS for axis in (x, y))
        self.x, self.y = x, y
        self.columns = x.astype(np.int64) * self.shape[1] + y


def _floors(heights: np.ndarray, raster: _Raster) -> np.ndarray:
    """(scales, columns). A morphological opening takes away what is narrower than its window, and leaves slopes."""
    lowest = np.full(raster.shape, np.inf, np.float32)
    torch.from_numpy(lowest).view(-1).scatter_reduce_(
        0, torch.from_numpy(raster.columns), torch.from_numpy(heights), "amin"
    )
    is_empty = np.isinf(lowest)
    ground = _without_pits(lowest)
    floors = []
    for radius in FLOOR_SCALES:
        eroded = _filtered(ground, radius, np.minimum)
        floors.append(_filtered(np.where(is_empty, -np.inf, eroded), radius, np.maximum))
    return np.stack(floors).reshape(len(floors), -1)


def _without_pits(lowest: np.ndarray) -> np.ndarray:
    padded = np.pad(lowest, 2, constant_values=np.inf)
    first, second, third = np.full((3, *lowest.shape), np.inf, np.float32)
    for x, y in np.ndindex(5, 5):
        other = padded[x : x + lowest.shape[0], y : y + lowest.shape[1]]
        np.minimum(third, np.maximum(second, other), out=third)
        np.minimum(second, np.maximum(first, other), out=second)
        np.minimum(first, other, out=first)
    return np.where((lowest < third - _PIT) & np.isfinite(third), third, lowest)


def _filtered(raster: np.ndarray, radius: int, extreme: Callable[..., np.ndarray]) -> np.ndarray:
    """The minimum or maximum in a square about each column. Each pass doubles the window."""
    done = 0
    while done < radius:
        step = min(done + 1, radius - done)
        for _ in range(2):
            wider = raster.copy()
            extreme(wider[step:], raster[:-step], out=wider[step:])
            extreme(wider[:-step], raster[step:], out=wider[:-step])
            raster = wider.T
        done += step
    return raster


def _contrast(intensity: np.ndarray, raster: _Raster, shown: np.ndarray) -> np.ndarray:
    """Standard deviations from the mean nearby, which are the same on any sensor's scale."""
    shape = tuple(side // _INTENSITY_COLUMNS for side in raster.shape)
    columns = (raster.x // _INTENSITY_COLUMNS).astype(np.int64) * shape[1] + raster.y // _INTENSITY_COLUMNS
    is_known = np.isfinite(intensity)
    known = np.where(is_known, intensity, 0).astype(np.float64)
    sums = np.stack([np.bincount(columns, power, shape[0] * shape[1]) for power in (is_known, known, known * known)])
    side = 2 * _INTENSITY_RADIUS + 1
    windows = torch.nn.functional.avg_pool2d(torch.from_numpy(sums).view(3, *shape), side, 1, _INTENSITY_RADIUS)
    count, total, squares = windows.flatten(1).numpy()
    mean = total / np.maximum(count, 1e-9)
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1e-9) - mean**2, 1e-8 * mean**2)) + 1e-30
    own = columns[shown]
    return ((intensity[shown] - mean[own]) / deviation[own]).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
