"""Segmentation: a part for each point of an object."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pointweave.config.terms import Scores
from pointweave.data.samples import PointLabels
from pointweave.data.seal import labels_checksum, sealed
from pointweave.data.vocabulary import part_vocabulary
from pointweave.errors import PointweaveError
from pointweave.io import Cloud, write
from pointweave.report.records import Case
from pointweave.sampling.objects import EveryPoint
from pointweave.tasks import metrics
from pointweave.tasks.objects import Defaults, ObjectTask
from pointweave.tasks.results import Prediction


@dataclass(frozen=True, eq=False)
class PartPrediction(Prediction):
    labels: np.ndarray  # One for each input row, spelt as in the training files; -1 or "" where a row is no point.
    confidence: np.ndarray
    category: str | None
    cloud: Cloud = field(repr=False)
    _checksum: np.ndarray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """Taken now, so that labels which a program then corrects are not saved as the model's."""
        object.__setattr__(self, "_checksum", labels_checksum(self.labels))

    def save(self, path: str | Path, *, colour: bool = False) -> None:
        """Write the input's points and fields with their labels, in the format that the suffix names."""
        write(path, self.cloud, self.labels, sealed(self.confidence, self._checksum), colour=colour)


class Segmentation(ObjectTask):
    name = "segmentation"
    headlines = "instance_miou", "class_miou"
    defaults = Defaults(batch_size=8, draws=16_000, fine_tuning=1, growth=1, dropout=0.5, estimate_normals=True)
    per_point = True
    sampler = EveryPoint()
    vocabulary_of = staticmethod(part_vocabulary)

    def target(self, group: str | None, labels: PointLabels, origin: object) -> Tensor:
        if not labels.distinct:
            raise PointweaveError(f"{origin}: has no labelled points")
        self.check_kind(labels.distinct[0], origin)
        # A label that the model never saw takes a number past its outputs, so it counts as missed.
        numbers = [self.size + i if n is None else n for i, n in enumerate(map(self.number, labels.distinct))]
        return torch.tensor([*numbers, -1])[labels.codes]

    def result(
        self, numbers: Tensor, confidence: Tensor, probabilities: Tensor, cloud: Cloud, case: Case
    ) -> Prediction:
        labels = self.vocabulary.labels
        spelt = np.array([*labels, "" if isinstance(labels[0], str) else -1])
        answer = spelt[numbers.numpy()], confidence.numpy(), case.category, cloud
        return PartPrediction(*answer, case=case, classes=self.vocabulary.names, class_labels=labels)

    def cloud_score(self, tally: metrics.Tally, probabilities: Tensor, truth: Tensor) -> float:
        return self._shape_iou(tally)

    def score(self, tallies: list[metrics.Tally]) -> Scores:
        return metrics.segmentation_scores(tallies, list(map(self._shape_iou, tallies)), self.vocabulary.names)

    def _shape_iou(self, tally: metrics.Tally) -> float:
        possible = range(self.size) if tally.category is None else self.vocabulary.categories[tally.category]
        return metrics.shape_iou(tally, possible if self._scores_absent_parts else ())
