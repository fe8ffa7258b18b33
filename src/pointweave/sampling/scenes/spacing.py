"""How far apart a scan's points lie, and the grid that suits that."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np
import torch

from pointweave import ops

_NEIGHBOURS, _QUERIES = 16, 4000
_LADDER = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.4, 8, 10)


def spacing_of(metres: np.ndarray, share: float) -> float:
    """The side of the square of surface that a usual point has to itself, from that `share` of a scan's points."""
    points = torch.from_numpy(metres - np.median(metres[:: len(metres) // _QUERIES + 1], axis=0)).float()[None]
    queries = points[:, :: len(metres) // _QUERIES + 1]
    reach = (ops.take(points, ops.knn(queries, points, _NEIGHBOURS + 1)[..., -1]) - queries).norm(dim=-1)
    return float(reach.median()) * math.sqrt(math.pi * share / _NEIGHBOURS)


def grid_for(spacings: Sequence[float]) -> float:
    """It grows more slowly than the spacing, as the things to be told apart keep their size. A round number."""
    spacing = max(median(spacings), 1e-4)
    grid = min(max(0.8 * math.sqrt(spacing), spacing / 2), 4 * spacing)
    exponent = math.floor(math.log10(grid))
    return round(min((rung * 10.0**exponent for rung in _LADDER), key=lambda x: abs(math.log(x / grid))), 2 - exponent)
