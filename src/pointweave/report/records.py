"""What a report shows."""

from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pointweave.config import ModelCard
from pointweave.config.terms import Scores
from pointweave.io.cloud import finite_rows
from pointweave.report.thinning import stand_ins

MOST_CASES = 12
_SCENE_POINTS = 600_000  # About as many as one report has room for.
_MOST_NAMED = 4

Pairs = Mapping[tuple[int, int], int]  # How many points, or clouds, have each true and predicted class number.


@dataclass(frozen=True, eq=False)
class Case:
    """One cloud with a model's answer. Class numbers are places in the vocabulary.

    A true number of -1 is unlabelled, and one past the vocabulary is a label that the model does not know.
    """

    name: str
    points: np.ndarray  # (n, 3), Z up, in any unit and at any place
    predicted: np.ndarray  # () for the cloud, or (n,)
    confidence: float
    truth: np.ndarray | None = None  # As `predicted`.
    score: float | None = None  # Its mean IoU, or the probability given to its true class.
    category: str | None = None
    confidences: np.ndarray | None = None  # As `predicted`.
    coordinates: np.ndarray | None = None  # (n, 3), as the file has them
    size: int = 0  # How many points the whole cloud has, where that is known.
    weights: np.ndarray | None = None  # (n,): how many of those each point stands for
    strangeness: float | None = None

    @property
    def unfamiliar(self) -> bool | None:
        return None if self.strangeness is None else self.strangeness > 1

    @classmethod
    def of_scene(
        cls,
        name: str,
        points: np.ndarray,
        predicted: np.ndarray,
        confidences: np.ndarray,
        truth: np.ndarray | None = None,
        score: float | None = None,
        *,
        coordinates: np.ndarray | None = None,
    ) -> Self:
        """From every row of a cloud of any size, keeping only what a report can draw.

        `coordinates` are the file's own, where `points` had to be turned Z up or brought to one unit.
        """
        finite = finite_rows(points)
        rows, weights = stand_ins(finite, [predicted] if truth is None else [predicted, truth], _SCENE_POINTS)
        answered = confidences[predicted >= 0]
        return cls(
            name,
            points[rows],
            predicted[rows],
            float(answered.mean()) if len(answered) else 0.0,
            None if truth is None else truth[rows],
            score,
            confidences=confidences[rows],
            coordinates=(points if coordinates is None else coordinates)[rows],
            size=len(finite),
            weights=weights,
        )


def keep_worst(cases: list[Case], case: Case) -> None:
    """Add to a short list that has the lowest scores first, or with no truth the lowest confidence."""
    insort(cases, case, key=lambda one: one.confidence if one.score is None else one.score)
    del cases[MOST_CASES:]


@dataclass(frozen=True)
class FileRow:
    """One file in a report's list.

    Each field before `problem` is a column, which appears if any row has a value. Floats are shown as percentages, and
    booleans as yes or no. So a new column needs only a new field.
    """

    file: str
    truth: str | None = None
    answer: str | None = None
    confidence: float | None = None
    unfamiliar: bool | None = None
    miou: float | None = field(default=None, metadata={"heading": "mIoU"})
    output: str | None = None
    problem: str | None = None
    pairs: Pairs = field(default_factory=dict)  # They lead from the confusion matrix to the file.

    @classmethod
    def of(cls, case: Case, names: Sequence[str], pairs: Pairs | None = None) -> Self:
        row = cls(case.name, confidence=case.confidence, unfamiliar=case.unfamiliar, pairs=pairs or {})
        if np.ndim(case.predicted):
            return replace(row, answer=_shares(case, names), miou=case.score)
        truth = None if case.truth is None else names[int(case.truth)]
        return replace(row, truth=truth, answer=names[int(case.predicted)])

    @classmethod
    def failed(cls, file: object, error: object) -> Self:
        return cls(str(file), problem=str(error).removeprefix(f"{file}: "))


def _shares(case: Case, names: Sequence[str]) -> str:
    """The commonest classes among the points, in words."""
    sizes = np.bincount(case.predicted + 1, case.weights)[1:]
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    words = [f"{names[number]} {sizes[number] / sizes.sum():.0%}" for number in ranked[:_MOST_NAMED]]
    return ", ".join(words) + (", …" if len(ranked) > _MOST_NAMED else "")


@dataclass(frozen=True)
class Report:
    title: str
    card: ModelCard
    source: str  # Which clouds were scored or predicted, in words.
    scores: Scores = field(default_factory=dict)  # As `evaluate` gives them; empty where there was no truth.
    history: list[dict[str, float]] = field(default_factory=list)  # The rows of metrics.csv.
    cases: list[Case] = field(default_factory=list)  # The worst, or the least sure, first.
    files: list[FileRow] = field(default_factory=list)
