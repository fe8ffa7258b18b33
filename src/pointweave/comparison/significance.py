"""Whether one network's lead over another, on the same clouds, is more than chance."""

from collections.abc import Sequence

import numpy as np

_TRIALS, _STRIP = 20_000, 500


def chance_of_lead(first: Sequence[float], second: Sequence[float]) -> float:
    """How often the two would be as far apart, if each cloud's two scores were dealt out at random.

    That is a paired permutation test. For answers that are right or wrong, it is McNemar's.
    """
    differences = np.subtract(first, second)
    differences = differences[differences != 0]
    lead = abs(differences.sum())
    random = np.random.default_rng(0)
    sums = [random.choice([-1, 1], (_STRIP, len(differences))) @ differences for _ in range(_TRIALS // _STRIP)]
    return float(np.mean(np.abs(sums) >= lead - 1e-9))
