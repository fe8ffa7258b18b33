"""Scoring a model on a data set, by the very path that `predict` takes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch

from pointweave.config.terms import Scores
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import Dataset
from pointweave.data.fingerprints import Register, fingerprints
from pointweave.data.folders import Entry
from pointweave.data.samples import surface_labels
from pointweave.data.seal import holds_answers, not_truth
from pointweave.errors import PointweaveError
from pointweave.evaluation.robustness import Robustness
from pointweave.evaluation.scoring import Example, Scorer
from pointweave.inference.predictor import Predictor
from pointweave.io import Cloud
from pointweave.models.checkpoint import Checkpoint
from pointweave.report.records import FileRow
from pointweave.sampling.preparing import prepare
from pointweave.terminal import counted, track


def entries_to_score(dataset: Dataset) -> list[Entry]:
    splits = {entry.split for entry in dataset.entries}
    wanted = next((split for split in ("test", "val") if split in splits), dataset.entries[0].split)
    return [entry for entry in dataset.entries if entry.split == wanted]


class Evaluator:
    def __init__(
        self,
        checkpoint: Checkpoint,
        predictor: Predictor,
        dataset: Dataset,
        *,
        category: str | None = None,
        label: str | int | None = None,
        skip_bad: bool = False,
    ) -> None:
        # The data has its own meaning for its labels, and its own rule for scoring them.
        task = type(predictor.task)(predictor.task.vocabulary, dataset.scores_absent_parts)
        self._predictor = replace(predictor, task=task, settings=dataset.label_ids.added_to(predictor.settings))
        self._checkpoint = checkpoint
        self._dataset = dataset
        self._category = category
        self._label = checkpoint.card.label if label is None else label
        self._skip_bad = skip_bad
        self._problems: list[str] = []
        self._failed: list[FileRow] = []
        self._counts = {"left_out_as_trained_on": 0, "chose_checkpoint": 0}

    def run(self, *, robustness: bool = False, progress: bool = False) -> tuple[Scores, Scorer]:
        entries = entries_to_score(self._dataset)
        scorer = Scorer(self._predictor)
        corrupted = Robustness(self._predictor)
        for example, _ in scorer.run(self._examples(track(entries, "Scoring", progress))):
            if robustness:
                corrupted.add(example)
        report_bad_files(self._problems, skip=self._skip_bad and bool(scorer.tallies))
        if not scorer.tallies:
            clouds = counted(len(entries), "cloud")
            raise PointweaveError(f"{self._dataset.root}: nothing to score, as the model was trained on all {clouds}")
        scorer.files += self._failed
        scores = self._predictor.task.score(scorer.tallies)
        scores |= {"split": entries[0].split, **self._counts, "skipped": len(self._problems)}
        return scores | ({"robustness": corrupted.scores()} if robustness else {}), scorer

    def _examples(self, entries: Iterable[Entry]) -> Iterator[Example]:
        card, settings = self._checkpoint.card, self._predictor.settings
        trained = Register(self._checkpoint.trained_on, sized=settings.radius is not None)
        validated = Register(self._checkpoint.validated_on, sized=settings.radius is not None)
        for entry in entries:
            try:
                cloud = entry.read(self._label, card.preprocessing.points if card.first_rows else None)
                example = self._example(entry, cloud)
            except PointweaveError as error:
                self._problems.append(str(error))
                self._failed.append(replace(FileRow.failed(entry.name, error), file=self._dataset.relative_name(entry)))
                continue
            found = fingerprints(cloud, settings, card.preprocessing)
            if trained.holds(found):
                self._counts["left_out_as_trained_on"] += 1
            elif self._skip_bad or not self._problems:
                self._counts["chose_checkpoint"] += validated.holds(found)
                yield example

    def _example(self, entry: Entry, cloud: Cloud) -> Example:
        task, sampler = self._predictor.task, self._predictor.task.sampler
        if task.per_point and holds_answers(cloud):
            raise not_truth(entry.name)
        prepared = prepare(cloud, self._predictor.settings, entry.name)
        truth = task.target(entry.group, surface_labels(prepared), entry.name)
        return Example(
            name=self._dataset.relative_name(entry),
            subset=prepared.subset,
            radius=prepared.radius,
            category=task.choose_category(self._category, entry.group or self._dataset.name, entry.name),
            placed=sampler.place(prepared, prepared.surface),
            coordinates=prepared.surface.points[prepared.rows],
            truth=truth,
            subset_truth=sampler.targets_at(truth, torch.from_numpy(prepared.rows)),
        )
