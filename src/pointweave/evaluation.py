"""Scoring a model on a data folder, by the very path that `predict` takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from pointweave import metrics
from pointweave.checkpoint import Checkpoint
from pointweave.config import Scores
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import Dataset
from pointweave.data.fingerprints import Register, fingerprints
from pointweave.data.folders import Entry
from pointweave.data.preprocessing import Prepared, prepare
from pointweave.data.samples import surface_labels
from pointweave.data.seal import holds_answers
from pointweave.errors import PointweaveError
from pointweave.prediction import Job, Predictor
from pointweave.report.records import Case
from pointweave.robustness import Robustness
from pointweave.scoring import Scorer
from pointweave.terminal import counted, track

_NOT_TRUTH = (
    "was written by predict, so its labels are a model's own and no truth. "
    "Correct them first, or give --label original_label if the input had labels"
)


class Question(NamedTuple):
    name: str
    prepared: Prepared
    truth: Tensor  # Of the cloud, or of each point of its surface.


def entries_to_score(dataset: Dataset) -> list[Entry]:
    splits = {entry.split for entry in dataset.entries}
    wanted = next((split for split in ("test", "val") if split in splits), dataset.entries[0].split)
    return [entry for entry in dataset.entries if entry.split == wanted]


@dataclass(frozen=True)
class Evaluator:
    checkpoint: Checkpoint
    predictor: Predictor
    category: str | None
    label: str | int | None
    skip_bad: bool
    progress: bool

    def run(self, dataset: Dataset, robustness: bool) -> tuple[Scores, list[Case]]:
        """The scores, and the worst cases."""
        task, entries = self.predictor.task, entries_to_score(dataset)
        problems, scorer, corrupted = list[str](), Scorer(task), Robustness(self.predictor)
        notes: Scores = {"split": entries[0].split, "left_out_as_trained_on": 0, "chose_checkpoint": 0}
        for job, probabilities in self.predictor.run(self._jobs(dataset, entries, notes, problems)):
            name, prepared, truth = job.subject
            predicted, confidence = task.decide(probabilities, prepared, prepared.surface)
            tally = metrics.tally(truth.where(predicted >= 0, -1), predicted, confidence, job.category)
            pool_truth = task.of_rows(truth, truth.new_tensor(prepared.rows))
            scorer.add(tally, name, job.pool, probabilities, pool_truth)
            if robustness:
                corrupted.add(Job(job.pool, job.radius, job.category, pool_truth))
        report_bad_files(problems, skip=self.skip_bad and bool(scorer.tallies))
        if not scorer.tallies:
            clouds = counted(len(entries), "cloud")
            raise PointweaveError(f"{dataset.root}: nothing to score, as the model was trained on all {clouds}")
        notes |= {"skipped": len(problems)} | ({"robustness": corrupted.scores()} if robustness else {})
        return scorer.scores() | notes, scorer.worst

    def _jobs(
        self, dataset: Dataset, entries: list[Entry], notes: Scores, problems: list[str]
    ) -> Iterator[Job[Question]]:
        task, settings, card = self.predictor.task, self.predictor.settings, self.checkpoint.card
        prints = self.checkpoint.trained_on, self.checkpoint.validated_on
        trained, validated = (Register(known, sized=settings.radius is not None) for known in prints)
        for entry in track(entries, "Scoring", self.progress):
            try:
                cloud = entry.read(self.label, card.preprocessing.points if card.first_rows else None)
                if task.per_point and holds_answers(cloud):
                    raise PointweaveError(f"{entry.name}: {_NOT_TRUTH}")
                prepared = prepare(cloud, settings, entry.name)
                truth = task.target(entry.group, surface_labels(prepared), entry.name)
                chosen = task.choose_category(self.category, entry.group or dataset.name, entry.name)
            except PointweaveError as error:
                problems.append(str(error))
                continue
            found = fingerprints(cloud, settings, card.preprocessing)
            if trained.holds(found):
                notes["left_out_as_trained_on"] += 1
            elif self.skip_bad or not problems:
                notes["chose_checkpoint"] += validated.holds(found)
                question = Question(dataset.relative_name(entry), prepared, truth)
                yield Job(prepared.pool, prepared.radius, chosen, question, len(cloud.points))
