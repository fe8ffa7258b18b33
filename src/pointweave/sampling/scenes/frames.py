"""From a scan's coordinates to whole steps on a scene's grid. On those, no order and no origin leaves a trace."""

import math
from typing import NamedTuple

import numpy as np

from pointweave.config import Preprocessing
from pointweave.config.terms import UPRIGHT
from pointweave.io.scans import Scan

CELL = 256  # Steps along a cell of the finest grid.
PATCH = 64 * CELL  # Points are stored by square patches. Every grid of a network has its corners at theirs.
DISTRICT = 16 * PATCH  # No block reaches across the border of one of these.
FARTHEST = 2**30  # From the origin. A point beyond is a stray, and gets no answer.
_METRES_PER_DEGREE = 111_200


class Box(NamedTuple):
    """In steps. The low sides belong to it, and the high sides do not."""

    west: int
    south: int
    east: int
    north: int

    def grown(self, margin: int) -> "Box":
        return Box(self.west - margin, self.south - margin, self.east + margin, self.north + margin)

    def holds(self, rows: np.ndarray) -> np.ndarray:
        x, y = rows[:, 0], rows[:, 1]
        return (x >= self.west) & (x < self.east) & (y >= self.south) & (y < self.north)


def in_metres(points: np.ndarray, scan: Scan, settings: Preprocessing) -> np.ndarray:
    """Points (N, 3) of that scan, with Z up. A scan that declares no unit is in metres."""
    scales = np.array(scan.axes.scales or (1.0, 1.0, scan.axes.z or 1.0))
    if degrees := scan.axes.degrees:
        latitude = math.radians(round(scan.inside[1] * degrees))  # Rounded, so that adjoining scans agree on it.
        scales[:2] = degrees * _METRES_PER_DEGREE * np.array([max(math.cos(latitude), 0.01), 1])
    axes, signs = UPRIGHT[up := settings.up_of(scan.up)]
    return points * scales if up == "z" else (points * scales)[:, axes] * signs


def bounds_in_metres(scan: Scan, settings: Preprocessing) -> np.ndarray:
    return np.sort(in_metres(scan.bounds, scan, settings), axis=0)


class Frame(NamedTuple):
    origin: np.ndarray  # (3,), in metres
    grid: float  # Metres along a cell.

    @classmethod
    def around(cls, corner: np.ndarray, inside: np.ndarray, grid: float) -> "Frame":
        """Its grids start at `corner`. Its origin lies whole districts from there, near `inside`."""
        district = grid * DISTRICT / CELL
        distance = inside - corner
        return cls(np.where(abs(distance) < 1e8, corner + np.floor(distance / district) * district, inside), grid)

    def steps(self, metres: np.ndarray) -> np.ndarray:
        """Still as floats, since they may lie past `FARTHEST`."""
        steps = metres - self.origin[: metres.shape[-1]]
        steps *= CELL / self.grid
        return np.rint(steps, out=steps)

    def metres(self, steps: np.ndarray) -> np.ndarray:
        return steps * (self.grid / CELL) + self.origin[: steps.shape[-1]]

    def box(self, corners: np.ndarray) -> Box:
        """That holds two corners (2, 2 or more) in metres."""
        (west, south), (east, north) = self.steps(corners[:, :2]).clip(-FARTHEST, FARTHEST).astype(int).tolist()
        return Box(west, south, east + 1, north + 1)
