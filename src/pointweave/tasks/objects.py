"""What the tasks on single objects share: categories, targets, a loss and results."""

from abc import abstractmethod
from functools import cache
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from pointweave.config import Vocabulary
from pointweave.data.dataset import Dataset
from pointweave.data.samples import PointLabels, Sample
from pointweave.errors import PointweaveError
from pointweave.io import Cloud
from pointweave.report.records import Case
from pointweave.sampling.objects import Sampler
from pointweave.tasks import metrics
from pointweave.tasks.results import Prediction
from pointweave.tasks.task import Index, Task


class Defaults(NamedTuple):
    """The settings whose best value depends on the task. docs/results.md has the runs that chose them."""

    batch_size: int
    draws: int  # How many clouds a run sees, over all its epochs.
    fine_tuning: float  # The share of those that a run with --init sees.
    growth: float
    dropout: float
    estimate_normals: bool


class ObjectTask(Task):
    """A *group* is the folder that a file lies in: its class, or for segmentation its object category."""

    defaults: ClassVar[Defaults]
    sampler: ClassVar[Sampler]

    def __init__(self, vocabulary: Vocabulary, scores_absent_parts: bool = False) -> None:
        super().__init__(vocabulary)
        self._scores_absent_parts = scores_absent_parts
        self.categories = list(vocabulary.categories)
        self._category_number = Index(self.categories)
        allowed = torch.full((len(self.categories) or 1, self.size), not self.categories)
        for row, parts in zip(allowed, vocabulary.categories.values(), strict=False):
            row[list(parts)] = True
        self._barred = cache((~allowed).to)  # Copied to each device once.

    @staticmethod
    @abstractmethod
    def vocabulary_of(samples: list[Sample], dataset: Dataset) -> Vocabulary:
        """What these samples can teach."""

    @abstractmethod
    def target(self, group: str | None, labels: PointLabels, origin: object) -> Tensor:
        """The true class number of a cloud, or of each of its points."""

    @abstractmethod
    def result(
        self, numbers: Tensor, confidence: Tensor, probabilities: Tensor, cloud: Cloud, case: Case
    ) -> Prediction:
        """From the sampler's `most_likely`, and the subset's probabilities."""

    @abstractmethod
    def cloud_score(self, tally: metrics.Tally, probabilities: Tensor, truth: Tensor) -> float:
        """How well one cloud was answered, from 0 to 1."""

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
        numbers = target.clamp_min(0)
        weights = (target >= 0).float()
        if balance and self.per_point:
            sizes = weights.new_zeros(len(target), self.size).scatter_add_(1, numbers, weights)
            weights = weights * sizes.gather(1, numbers).clamp_min(1) ** -balance
        hit = logs.gather(-1, numbers[..., None])[..., 0]
        mean = logs.where(allowed, 0).sum(-1) / allowed.sum(-1)
        losses = -((1 - smoothing) * hit + smoothing * mean)
        return (losses.where(target >= 0, 0) * weights).sum() / weights.sum().clamp_min(1)
