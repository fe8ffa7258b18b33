"""What changes over a run: the learning rate and the point count. `done` is the share of the run that has passed."""

import math

from pointweave.config import Resolved

# Points grow between these shares of the run: while the rate is still high enough to adapt to closer neighbours.
_GROWING = 0.35, 0.75
_FEWEST_POINTS, _POINT_STEP = 128, 32


def rate_factor(recipe: Resolved, step: int, steps: int) -> float:
    """A linear warm-up, then half a cosine."""
    cosine = (1 + math.cos(math.pi * step / steps)) / 2
    return min((step + 1) / (recipe.warm_up * steps or 1), 1) * (recipe.final_rate + (1 - recipe.final_rate) * cosine)


def points_at(growth: float, points: int, done: float) -> int:
    start, stop = _GROWING
    left = min(max((stop - done) / (stop - start), 0), 1)
    return min(max(math.ceil(points / growth**left / _POINT_STEP) * _POINT_STEP, _FEWEST_POINTS), points)
