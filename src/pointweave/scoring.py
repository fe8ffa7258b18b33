"""Gathering answers into scores, and keeping the worst of them to look at."""

from bisect import insort

import torch
from torch import Tensor

from pointweave import metrics
from pointweave.config import Scores
from pointweave.report.records import Case
from pointweave.tasks import Task

_SHOWN = 12


def make_case(
    name: str,
    pool: Tensor,
    probabilities: Tensor,
    category: str | None,
    truth: Tensor | None = None,
    score: float | None = None,
) -> Case:
    confidence, predicted = probabilities.max(-1)
    known = None if truth is None else truth.numpy()
    return Case(name, pool[:, :3].numpy(), predicted.numpy(), float(confidence.mean()), known, score, category)


def keep_worst(cases: list[Case], case: Case) -> None:
    """Add to a short list that has the lowest scores first, or with no truth the lowest confidence."""
    insort(cases, case, key=lambda one: one.confidence if one.score is None else one.score)
    del cases[_SHOWN:]


class Scorer:
    def __init__(self, task: Task) -> None:
        self._task, self.tallies, self.worst = task, list[metrics.Tally](), list[Case]()

    def add(self, tally: metrics.Tally, name: str, pool: Tensor, probabilities: Tensor, truth: Tensor) -> None:
        """`probabilities` and `truth` are the pool's. The tally may be of the whole cloud."""
        self.tallies.append(tally)
        merit = self._task.merit(tally, probabilities, truth)
        keep_worst(self.worst, make_case(name, pool, probabilities, tally.category, truth, merit))

    def scores(self) -> Scores:
        return self._task.score(self.tallies)


def tally_pool(probabilities: Tensor, truth: Tensor, category: str | None) -> metrics.Tally:
    confidence, predicted = torch.max(probabilities, -1)
    return metrics.tally(truth, predicted, confidence, category)
