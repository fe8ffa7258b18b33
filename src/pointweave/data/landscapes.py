"""Generated airborne scans of a village, for the demo and the tests: hills, houses, trees and cars."""

from pathlib import Path

import numpy as np

from pointweave.config.terms import LAS_GROUND, LAS_OTHER

_VEGETATION, _BUILDING = 5, 6
_LOT = 16  # Metres along the square that each thing stands on.
_CORNER = np.array([500_000.0, 5_000_000.0, 100.0])


def landscape(seed: int, side: float = 96, density: float = 6) -> tuple[np.ndarray, np.ndarray]:
    """Points (N, 3) in metres from a corner at the origin, and their ASPRS classes."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, side, (2, int(side * side * density)))
    phases = random.uniform(0, 6, 2)

    def ground(east: np.ndarray, north: np.ndarray) -> np.ndarray:
        return 2 * np.sin(east / 23 + phases[0]) + 1.5 * np.sin(north / 17 + phases[1])

    z, classes = ground(x, y), np.full(len(x), LAS_GROUND)
    for lot in np.ndindex(*[int(side // _LOT)] * 2):
        east, north = (np.array(lot) + 0.5) * _LOT + random.uniform(-1.5, 1.5, 2)
        angle, base = random.uniform(0, np.pi), ground(east, north)
        along = np.cos(angle) * (x - east) + np.sin(angle) * (y - north)
        across = np.abs(np.cos(angle) * (y - north) - np.sin(angle) * (x - east))
        kind = random.choice([_BUILDING, _VEGETATION, LAS_OTHER], p=[0.35, 0.4, 0.25])
        if kind == _BUILDING:
            hit = (np.abs(along) < random.uniform(4, 6)) & (across < random.uniform(3, 4))
            z[hit] = base + random.uniform(6, 9) - random.uniform(0, 0.8) * across[hit]
        elif kind == _VEGETATION:
            radius = random.uniform(3, 6)
            depth = np.sqrt((radius**2 - along**2 - across**2).clip(0))
            hit = (depth > 0) & (random.random(len(x)) < 0.75)
            z[hit] = base + radius + 2 + depth[hit] * random.uniform(-0.6, 1, hit.sum())
        else:
            hit = (np.abs(along) < 2.2) & (np.abs(across - 2) < 0.9)  # Two, side by side.
            z[hit] = base + 1.5 - 0.12 * along[hit] ** 2
        classes[hit] = kind
    return np.stack([x, y, z + random.normal(0, 0.02, len(z))], 1), classes


def write_tile(path: Path, points: np.ndarray, classes: np.ndarray) -> None:
    """As LAS or LAZ, at map coordinates."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True
    header.scales, header.offsets = np.full(3, 0.01), _CORNER
    las = laspy.LasData(header)
    las.xyz = points + _CORNER
    las.classification = classes
    las.return_number = las.number_of_returns = np.ones(len(points), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)


def write_landscapes(folder: Path, side: float = 96) -> None:
    """One tile to train on, and one from elsewhere to test."""
    for seed, split in enumerate(["train", "test"]):
        points, classes = landscape(seed, side)
        write_tile(folder / split / "village.laz", points + np.array([1000 * seed, 0, 0]), classes)
