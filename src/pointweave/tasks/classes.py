"""Classification: one answer for a whole cloud."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointweave.config.terms import Scores
from pointweave.data.samples import PointLabels
from pointweave.data.vocabulary import class_vocabulary
from pointweave.errors import PointweaveError
from pointweave.io import Cloud
from pointweave.report.records import Case
from pointweave.sampling.objects import WholeObject
from pointweave.tasks import metrics
from pointweave.tasks.objects import Defaults, ObjectTask
from pointweave.tasks.results import Prediction


@dataclass(frozen=True, eq=False)
class ClassPrediction(Prediction):
    label: str
    confidence: float
    probabilities: np.ndarray  # In the order of `model.classes`.
    unfamiliar: bool | None = None  # Whether it is unlike all that the model has learnt. None if it has no threshold.
    strangeness: float | None = None  # How unlike: over 1 is unfamiliar.


class Classification(ObjectTask):
    name = "classification"
    headlines = "accuracy", "mean_class_accuracy"
    defaults = Defaults(batch_size=16, draws=9_000, fine_tuning=0.25, growth=4, dropout=0.1, estimate_normals=False)
    per_point = False
    sampler = WholeObject()
    vocabulary_of = staticmethod(class_vocabulary)

    def target(self, group: str | None, labels: PointLabels, origin: object) -> Tensor:
        if (number := self.number(group)) is None:
            raise PointweaveError(f"{origin}: is in no folder of a known class ({', '.join(self.vocabulary.names)})")
        return torch.tensor(number)

    def result(
        self, numbers: Tensor, confidence: Tensor, probabilities: Tensor, cloud: Cloud, case: Case
    ) -> Prediction:
        names = self.vocabulary.names
        answer = names[numbers], float(confidence), probabilities.numpy()
        return ClassPrediction(*answer, case.unfamiliar, case.strangeness, case=case, classes=names)

    def cloud_score(self, tally: metrics.Tally, probabilities: Tensor, truth: Tensor) -> float:
        return float(probabilities[truth])

    def score(self, tallies: list[metrics.Tally]) -> Scores:
        return metrics.classification_scores(tallies, self.vocabulary.names)
