"""Round crops of a scene for training, changed at random in ways that leave each point's class what it is."""

import math

import numpy as np
from torch import Tensor

from pointweave.config import Preprocessing, Resolved
from pointweave.sampling.scenes.frames import CELL, Box
from pointweave.sampling.scenes.inputs import network_input
from pointweave.sampling.scenes.patches import Scene
from pointweave.sampling.scenes.rows import CODE, values_of

_WIDEST = 320 * CELL  # The radius of a crop.
_PHASES = 16  # Cells: a crop is moved by up to the coarsest grid's.
# How often a crop is thinned, given hills, given points under the ground, and deprived of each feature.
_THINNED, _HILLY, _NOISY, _DEPRIVED = 0.3, 0.5, 0.2, 0.15
OPTIONAL_FEATURES = "returns", "intensity"  # A model learns to do without these.


def draw_crop(
    scene: Scene,
    centre: np.ndarray,
    density: float,
    settings: Preprocessing,
    recipe: Resolved,
    random: np.random.Generator,
) -> tuple[Tensor, np.ndarray]:
    """The network's input for the points nearest to `centre` (3,), and their rows. `density` is per square cell.

    Where there are too few, some are repeated, with no label.
    """
    share = recipe.thinning ** -random.random() if random.random() < _THINNED else 1.0
    rows = _enough_rows(scene, centre, settings.points / share, density)
    if share < 1 and (is_kept := random.random(len(rows), np.float32) < share).any():
        rows = rows[is_kept]
    points = (rows[:, :CODE] - centre).astype(np.float32) / CELL
    distances = points[:, 0] ** 2 + points[:, 1] ** 2
    # Shuffled, as some files are sorted by class.
    shown = random.permutation(distances.argpartition(min(settings.points, len(rows)) - 1)[: settings.points])
    if random.random() < _NOISY:
        sunk = random.choice(shown, random.integers(1, 8))
        points[sunk, 2] -= np.exp(random.uniform(1, 4, len(sunk)))
        rows[sunk, CODE] = -1
    values = values_of(rows)
    for name in OPTIONAL_FEATURES:
        if name in settings.features and random.random() < _DEPRIVED:
            values[:, settings.columns[name]] = np.nan
    repeated = np.resize(shown, settings.points)
    cloud = network_input(_deformed(points, recipe, random), values, repeated, settings)
    rows = rows.take(repeated, 0)
    rows[len(shown) :, CODE] = -1
    return cloud, rows


def _enough_rows(scene: Scene, centre: np.ndarray, count: float, density: float) -> np.ndarray:
    x, y = centre[:2].tolist()
    radius = min(1.1 * CELL * math.sqrt(count / (math.pi * density)), _WIDEST)
    while True:
        rows = scene.around(Box(x, y, x + 1, y + 1).grown(int(radius))).rows
        east, north = (rows[:, 0] - x).astype(np.float32), (rows[:, 1] - y).astype(np.float32)
        if radius == _WIDEST or np.count_nonzero(east * east + north * north < radius**2) >= count:
            return rows
        radius = min(1.5 * radius, _WIDEST)


def _deformed(points: np.ndarray, recipe: Resolved, random: np.random.Generator) -> np.ndarray:
    """Hills raise each column as a whole, so that walls and trees stay upright."""
    angle = random.uniform(0, math.tau) if recipe.rotation != "none" else 0.0
    mirror = random.choice([-1, 1]) if recipe.rotation != "none" else 1
    across, up = recipe.stretch ** random.uniform(-1, 1, 2)
    cos, sin = float(across * math.cos(angle)), float(across * math.sin(angle))
    x, y = cos * points[:, 0] - sin * points[:, 1], int(mirror) * (sin * points[:, 0] + cos * points[:, 1])
    z = float(up) * points[:, 2]
    if recipe.slope and random.random() < _HILLY:
        z += _hills(x, y, recipe.slope * random.random(), random)
    return np.stack([x, y, z], 1) + random.uniform(-_PHASES / 2, _PHASES / 2, 3).astype(np.float32)


def _hills(x: np.ndarray, y: np.ndarray, slope: float, random: np.random.Generator) -> np.ndarray:
    """A few long waves, and an embankment that is steeper than they are."""

    def across() -> np.ndarray:
        angle = random.uniform(0, math.tau)
        return math.cos(angle) * x + math.sin(angle) * y

    heights = np.zeros_like(x)
    for length in np.exp(random.uniform(math.log(8), math.log(80), 3)).tolist():
        heights += slope * 0.6 * length * np.sin(across() / length + random.uniform(0, math.tau))
    width = random.uniform(1, 8)
    bank = across() + random.uniform(-30, 30) + 8 * np.sin(across() / 20)
    return heights + slope * random.uniform(0, 2.5) * bank.clip(-width, width)
