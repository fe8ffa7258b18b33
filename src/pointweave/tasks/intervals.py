"""How far a score on a few clouds may be from the score on all clouds like them, with 95% confidence."""

import math
from collections.abc import Iterable, Sequence
from statistics import stdev

_Z = 1.96


def share_interval(share: float, count: float) -> list[float]:
    """Wilson's, which stays sound where all of a few answers are right."""
    weight = _Z**2 / count
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return [min(max((share + weight / 2 + side * margin) / (1 + weight), 0), 1) for side in (-1, 1)]


def mean_interval(mean: float, scores: Sequence[float], count: float) -> list[float]:
    """Student's, for a mean of `scores` that run from 0 to 1."""
    if (freedom := len(scores) - 1) < 1:
        return [0.0, 1.0]
    quantile = _Z + 2.4 / freedom + 3 / freedom**2 + 5.35 / freedom**4  # Within 2% of Student's t.
    margin = quantile * stdev(scores) / math.sqrt(count)
    return [max(mean - margin, 0), min(mean + margin, 1)]


def effective_count(sizes: Iterable[int]) -> float:
    """How many clouds a mean over classes of these sizes is worth. It is as unsure as its smallest classes make it."""
    inverses = [1 / size for size in sizes]
    return len(inverses) ** 2 / sum(inverses)
