"""A model of single objects: a classifier or a part segmenter."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pointweave.config.terms import Scores
from pointweave.data.dataset import Dataset
from pointweave.data.instances import objects_in
from pointweave.errors import PointweaveError
from pointweave.evaluation.evaluator import Evaluator, entries_to_score
from pointweave.evaluation.scoring import Scored
from pointweave.inference.embedding import Features
from pointweave.inference.export import export
from pointweave.inference.export.check import Agreement
from pointweave.inference.inputs import PathLike, Source, open_input, predict_each
from pointweave.inference.instances import ObjectsPrediction, predict_objects
from pointweave.inference.predictor import Predictor
from pointweave.io.instances import By
from pointweave.model.base import Model, Passes
from pointweave.models.checkpoint import Checkpoint
from pointweave.tasks.results import Prediction


class ObjectModel(Model):
    def __init__(self, checkpoint: Checkpoint, precision: str = "fp32") -> None:
        super().__init__(checkpoint, precision)
        self._predictor = Predictor.of(checkpoint, precision)

    def export(
        self, path: PathLike, *, overwrite: bool = False, unfamiliar: bool = False, portable: bool = False
    ) -> Agreement:
        if unfamiliar and not self._checkpoint.familiarity:
            raise PointweaveError(
                "--unfamiliar needs a classifier that has a threshold; train one with validation data"
            )
        checkpoint = self._checkpoint if unfamiliar else replace(self._checkpoint, familiarity=None)
        return export(checkpoint, Path(path), overwrite=overwrite, portable=portable)

    def scored(
        self,
        dataset: Dataset,
        passes: Passes,
        *,
        label: str | int | None = None,
        robustness: bool = False,
        skip_bad: bool = False,
        progress: bool = False,
        temp_dir: Path | None = None,
    ) -> tuple[Scores, Scored]:
        predictor = self._adapted(passes)
        evaluator = Evaluator(
            self._checkpoint, predictor, dataset, category=passes.category, label=label, skip_bad=skip_bad
        )
        return evaluator.run(robustness=robustness, progress=progress)

    def _predictions(
        self, sources: Iterable[Source], passes: Passes
    ) -> Iterator[tuple[Any, Prediction | PointweaveError]]:
        return predict_each(self._adapted(passes), sources, passes.category)

    def _objects(self, source: Source, by: By, passes: Passes) -> ObjectsPrediction:
        return predict_objects(self._adapted(passes), source, by, passes.category)

    def _objects_in(self, dataset: Dataset, by: By, label: str | int | None, classes: Path | None) -> Dataset:
        for_parts = self._predictor.task.per_point
        if label is None and bool(classes) == bool(self.card.recipe.get("classes")):  # It names a field, or a column.
            label = self.card.label
        return objects_in(replace(dataset, entries=entries_to_score(dataset)), by, label, classes, for_parts=for_parts)

    def _features(self, source: Source, passes: Passes) -> Features:
        predictor = self._adapted(passes)
        return Features(predictor, open_input(source, predictor, passes.category))

    def _adapted(self, passes: Passes) -> Predictor:
        settings = passes.settings(self.card.preprocessing)
        return replace(self._predictor, settings=settings, votes=passes.votes, multi_scale=passes.multi_scale)
