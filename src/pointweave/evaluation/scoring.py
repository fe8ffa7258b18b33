"""Gathering a predictor's answers on labelled clouds into scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from pointweave.inference.predictor import Predictor, Query, make_case
from pointweave.report.records import Case, FileRow, keep_worst
from pointweave.tasks import ObjectTask, metrics


@dataclass(frozen=True)
class Example(Query):
    truth: Tensor  # Of the cloud, or of each row that is placed.
    subset_truth: Tensor


class Scored:
    def __init__(self) -> None:
        self.tallies: list[metrics.Tally] = []
        self.worst: list[Case] = []
        self.files: list[FileRow] = []


class Scorer(Scored):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self._predictor = predictor

    def run(self, examples: Iterable[Example]) -> Iterator[tuple[Example, Tensor]]:
        """Tally each example, and pass it on with its probabilities."""
        task = self._predictor.task
        for example, probabilities in self._predictor.run(examples):
            self.tallies.append(tally := tally_example(task, example, probabilities))
            score = task.cloud_score(tally, probabilities, example.subset_truth)
            keep_worst(self.worst, case := make_case(example, probabilities, example.subset_truth, score))
            self.files.append(FileRow.of(case, task.vocabulary.names, tally.pairs))
            yield example, probabilities


def tally_example(task: ObjectTask, example: Example, probabilities: Tensor) -> metrics.Tally:
    predicted, confidence = task.sampler.most_likely(probabilities, example.subset, example.placed)
    return metrics.tally(example.truth.where(predicted >= 0, -1), predicted, confidence, example.category)
