"""What a report shows."""

from dataclasses import dataclass, field

import numpy as np

from pointweave.config import ModelCard, Scores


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


@dataclass(frozen=True)
class Report:
    title: str
    card: ModelCard
    source: str  # Which clouds were scored or predicted, in words.
    scores: Scores = field(default_factory=dict)  # As `evaluate` gives them; empty where there was no truth.
    history: list[dict[str, float]] = field(default_factory=list)  # The rows of metrics.csv.
    cases: list[Case] = field(default_factory=list)  # The worst, or the least sure, first.
