"""What a report shows."""

from bisect import insort
from dataclasses import dataclass, field

import numpy as np

from pointweave.config import ModelCard
from pointweave.config.terms import Scores

MOST_CASES = 12


@dataclass(frozen=True, eq=False)
class Case:
    """One cloud with a model's answer. Class numbers are places in the vocabulary.

    A true number of -1 is unlabelled, and one past the vocabulary is a label that the model does not know.
    """

    name: str
    points: np.ndarray  # (n, 3), Z up, in the unit sphere; a few thousand at most
    predicted: np.ndarray  # () for the cloud, or (n,)
    confidence: float
    truth: np.ndarray | None = None  # As `predicted`.
    score: float | None = None  # Its mean IoU, or the probability given to its true class.
    category: str | None = None


def keep_worst(cases: list[Case], case: Case) -> None:
    """Add to a short list that has the lowest scores first, or with no truth the lowest confidence."""
    insort(cases, case, key=lambda one: one.confidence if one.score is None else one.score)
    del cases[MOST_CASES:]


@dataclass(frozen=True)
class Report:
    title: str
    card: ModelCard
    source: str  # Which clouds were scored or predicted, in words.
    scores: Scores = field(default_factory=dict)  # As `evaluate` gives them; empty where there was no truth.
    history: list[dict[str, float]] = field(default_factory=list)  # The rows of metrics.csv.
    cases: list[Case] = field(default_factory=list)  # The worst, or the least sure, first.
