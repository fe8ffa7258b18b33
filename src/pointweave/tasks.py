"""Classification and segmentation: vocabulary, targets, loss, decisions and scores. Only this file tells them apart."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave import metrics, ops
from pointweave.config import Label, Scores, TaskName, Vocabulary
from pointweave.data.dataset import Dataset
from pointweave.data.preprocessing import Prepared
from pointweave.data.samples import PointLabels, Sample
from pointweave.data.vocabulary import class_vocabulary, fold, part_vocabulary
from pointweave.errors import PointweaveError
from pointweave.io import Cloud
from pointweave.report.records import Case
from pointweave.results import ClassPrediction, PartPrediction, Prediction


class _Index:
    """Finds a name's place in a list, if need be in another letter case."""

    def __init__(self, known: Sequence[Label]) -> None:
        uses = Counter(map(fold, known))
        self._exact = {name: place for place, name in enumerate(known)}
        self._folded = {fold(name): place for name, place in self._exact.items() if uses[fold(name)] == 1}

    def __call__(self, name: Label | None) -> int | None:
        return None if name is None else self._exact.get(name, self._folded.get(fold(name)))


class Defaults(NamedTuple):
    """The settings whose best value depends on the task. docs/results.md has the runs that chose them."""

    batch_size: int
    draws: int  # How many clouds a run sees, over all its epochs.
    growth: float
    dropout: float
    estimate_normals: bool


class Task(ABC):
    """A *group* is the folder that a file lies in: its class, or for segmentation its object category."""

    name: ClassVar[TaskName]
    noun: ClassVar[str]
    headlines: ClassVar[tuple[str, str]]  # The checkpoint is chosen by their mean.
    defaults: ClassVar[Defaults]
    per_point: ClassVar[bool]  # Whether each point gets an answer, or the whole cloud one.

    def __init__(self, vocabulary: Vocabulary, scores_absent_parts: bool = False) -> None:
        self._scores_absent_parts = scores_absent_parts
        self.vocabulary, self.categories = vocabulary, list(vocabulary.categories)
        self.size, self.number = len(vocabulary.labels), _Index(vocabulary.labels)
        self._category_number = _Index(self.categories)
        allowed = torch.full((len(self.categories) or 1, self.size), not self.categories)
        for row, parts in zip(allowed, vocabulary.categories.values(), strict=False):
            row[list(parts)] = True
        self._barred = cache((~allowed).to)  # Copied to each device once.

    @staticmethod
    @abstractmethod
    def survey(samples: list[Sample], dataset: Dataset) -> Vocabulary:
        """What these samples can teach."""

    @abstractmethod
    def target(self, group: str | None, labels: PointLabels, origin: object) -> Tensor:
        """The true class number of a cloud, or of each of its points."""

    @abstractmethod
    def of_rows(self, targets: Tensor, rows: Tensor) -> Tensor:
        """The targets of clouds that are cut down to some `rows` (..., n). Row -1 is unlabelled."""

    @abstractmethod
    def views(self, pool: int, points: int) -> int:
        """How many views of a pool a prediction needs."""

    @abstractmethod
    def extend(self, probabilities: Tensor, view: Tensor, pool: Tensor) -> Tensor:
        """What a view (n, 3) with these probabilities says of its cloud, or of each point of its pool (P, 3)."""

    @abstractmethod
    def decide(self, probabilities: Tensor, prepared: Prepared, cloud: Cloud) -> tuple[Tensor, Tensor]:
        """The class number and confidence of `cloud`, or of each of its points, from all views' probabilities."""

    @abstractmethod
    def result(self, probabilities: Tensor, prepared: Prepared, cloud: Cloud, case: Case) -> Prediction: ...

    @abstractmethod
    def merit(self, tally: metrics.Tally, probabilities: Tensor, truth: Tensor) -> float:
        """How well one cloud was answered, from 0 to 1."""

    @abstractmethod
    def score(self, tallies: list[metrics.Tally]) -> Scores: ...

    def network_options(self) -> dict[str, Any]:
        return {"num_classes": self.size} | ({"num_categories": len(self.categories)} if self.categories else {})

    def choose_category(self, given: str | None, folder: str | None, origin: object) -> str | None:
        """The object category that the user gave, or else that the folder names. None if the model has none."""
        if not self.categories:
            return None
        if (number := self._category_number(folder if given is None else given)) is not None:
            return self.categories[number]
        missing = f"{origin}: needs --category, or a folder named after one"
        problem = missing if given is None else f"there is no category {given!r}"
        raise PointweaveError(f"{problem}; the model knows {', '.join(self.categories)}")

    def category_numbers(self, categories: list[str | None], device: torch.device) -> Tensor | None:
        if not self.categories:
            return None
        return torch.tensor([self._category_number(name) for name in categories], device=device)

    def log_probabilities(self, logits: Tensor, categories: Tensor | None) -> Tensor:
        """Over the classes that each cloud's category has; minus infinity for the rest."""
        if categories is not None:
            logits = logits.masked_fill(self._barred(logits.device)[categories, None], -torch.inf)
        return logits.float().log_softmax(-1)

    def loss(
        self, logits: Tensor, target: Tensor, categories: Tensor | None, smoothing: float, balance: float = 0.0
    ) -> Tensor:
        """Cross-entropy, smoothed over the allowed classes only, and averaged over what is labelled.

        A point's weight is the size of its part, in its cloud, to the power of `-balance`.
        """
        logs = self.log_probabilities(logits, categories)
        allowed = logs != -torch.inf
        numbers, weights = target.clamp_min(0), (target >= 0).float()
        if balance and self.per_point:
            sizes = weights.new_zeros(len(target), self.size).scatter_add_(1, numbers, weights)
            weights = weights * sizes.gather(1, numbers).clamp_min(1) ** -balance
        hit = logs.gather(-1, numbers[..., None])[..., 0]
        spread = logs.where(allowed, 0).sum(-1) / allowed.sum(-1)
        losses = -((1 - smoothing) * hit + smoothing * spread)
        return (losses.where(target >= 0, 0) * weights).sum() / weights.sum().clamp_min(1)


class Classification(Task):
    name, noun, headlines = "classification", "class", ("accuracy", "mean_class_accuracy")
    defaults = Defaults(batch_size=16, draws=9_000, growth=4, dropout=0.1, estimate_normals=False)
    per_point = False
    survey = staticmethod(class_vocabulary)

    def target(self, group: str | None, labels: PointLabels, origin: object) -> Tensor:
        if (number := self.number(group)) is None:
            raise PointweaveError(f"{origin}: is in no folder of a known class ({', '.join(self.vocabulary.names)})")
        return torch.tensor(number)

    def of_rows(self, targets: Tensor, rows: Tensor) -> Tensor:
        return targets

    def views(self, pool: int, points: int) -> int:
        return 1

    def extend(self, probabilities: Tensor, view: Tensor, pool: Tensor) -> Tensor:
        return probabilities

    def decide(self, probabilities: Tensor, prepared: Prepared, cloud: Cloud) -> tuple[Tensor, Tensor]:
        return probabilities.argmax(), probabilities.max()

    def result(self, probabilities: Tensor, prepared: Prepared, cloud: Cloud, case: Case) -> Prediction:
        number, confidence = self.decide(probabilities, prepared, cloud)
        names = self.vocabulary.names
        return ClassPrediction(names[number], float(confidence), probabilities.numpy(), case=case, classes=names)

    def merit(self, tally: metrics.Tally, probabilities: Tensor, truth: Tensor) -> float:
        return float(probabilities[truth])

    def score(self, tallies: list[metrics.Tally]) -> Scores:
        return metrics.classification_scores(tallies, self.vocabulary.names)


class Segmentation(Task):
    name, noun, headlines = "segmentation", "part", ("instance_miou", "class_miou")
    defaults = Defaults(batch_size=8, draws=16_000, growth=1, dropout=0.5, estimate_normals=True)
    per_point = True
    survey = staticmethod(part_vocabulary)

    def target(self, group: str | None, labels: PointLabels, origin: object) -> Tensor:
        if not labels.distinct:
            raise PointweaveError(f"{origin}: has no labelled points")
        if type(labels.distinct[0]) is not type(example := self.vocabulary.labels[0]):
            raise PointweaveError(
                f"{origin}: has labels like {labels.distinct[0]!r}, but the model's are like {example!r}"
            )
        # A label that the model never saw takes a number past its outputs, so it counts as missed.
        numbers = [self.size + i if n is None else n for i, n in enumerate(map(self.number, labels.distinct))]
        return torch.tensor([*numbers, -1])[labels.codes]

    def of_rows(self, targets: Tensor, rows: Tensor) -> Tensor:
        return targets.gather(-1, rows.clamp_min(0)).where(rows >= 0, -1)

    def views(self, pool: int, points: int) -> int:
        return -(-pool // points)

    def extend(self, probabilities: Tensor, view: Tensor, pool: Tensor) -> Tensor:
        return ops.interpolate(probabilities[None], view[None], pool[None])[0]

    def decide(self, probabilities: Tensor, prepared: Prepared, cloud: Cloud) -> tuple[Tensor, Tensor]:
        numbers, confidence = torch.full((len(cloud.points),), -1), torch.zeros(len(cloud.points))
        candidates = probabilities.amax(0).nonzero()[:, 0]
        for rows, spread in prepared.spread(probabilities[:, candidates], cloud):
            best = spread.max(1)
            numbers[rows], confidence[rows] = candidates[best.indices], best.values.clamp_max(1)
        return numbers, confidence

    def result(self, probabilities: Tensor, prepared: Prepared, cloud: Cloud, case: Case) -> Prediction:
        numbers, confidence = self.decide(probabilities, prepared, cloud)
        labels = self.vocabulary.labels
        spelt = np.array([*labels, "" if isinstance(labels[0], str) else -1])
        return PartPrediction(
            spelt[numbers.numpy()], confidence.numpy(), case.category, cloud, case=case, classes=self.vocabulary.names
        )

    def merit(self, tally: metrics.Tally, probabilities: Tensor, truth: Tensor) -> float:
        return self._shape_iou(tally)

    def score(self, tallies: list[metrics.Tally]) -> Scores:
        return metrics.segmentation_scores(tallies, list(map(self._shape_iou, tallies)), self.vocabulary.names)

    def _shape_iou(self, tally: metrics.Tally) -> float:
        possible = range(self.size) if tally.category is None else self.vocabulary.categories[tally.category]
        return metrics.shape_iou(tally, possible if self._scores_absent_parts else ())


TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Segmentation)}


def infer_task(samples: list[Sample]) -> type[Task]:
    """Labels that vary within files mean segmentation. Where class folders fit as well, ask."""
    varied = [sample for sample in samples if len(sample.labels) > 1]
    has_classes = len({sample.entry.group for sample in samples}) > 1
    if not varied and (has_classes or not any(sample.labels for sample in samples)):
        return Classification
    stock = all(str(sample.label_field).casefold().endswith("classification") for sample in varied)
    if has_classes and (stock or not all(sample.labels for sample in samples)):
        raise PointweaveError(
            f"the task is unclear: the folders may be classes, but {varied[0].entry.name} also labels its points "
            f"(in {varied[0].label_field!r}); give --task classification or --task segmentation"
        )
    return Segmentation
