"""Scenes: a class for each point of a whole scan."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pointweave.config import Vocabulary
from pointweave.config.asprs import ASPRS_NAMES
from pointweave.config.terms import Label, Scores
from pointweave.tasks import metrics
from pointweave.tasks.task import Task


class Scenes(Task):
    """A *target* is a class number, or -1 for no label. Past the classes come the labels for which any of several is
    right, and then those that the model does not know, which count as missed.
    """

    name = "scene"
    headlines = ("miou",)
    per_point = True

    def __init__(self, vocabulary: Vocabulary, either: Mapping[int, Sequence[int]]) -> None:
        super().__init__(vocabulary)
        choices = {label: [n for n in map(self.number, own) if n is not None] for label, own in either.items()}
        self._others: list[Label] = [label for label, own in choices.items() if own]
        self._choices = len(self._others)
        barred = torch.full((self._choices, self.size), torch.inf)
        for row, label in zip(barred, self._others, strict=True):
            row[choices[int(label)]] = 0
        self._barred_choices = cache(barred.to)

    def targets(self, labels: Sequence[Label | None], origin: object) -> np.ndarray:
        """For each label, and then for none, so that codes index it."""
        targets = []
        for label in labels:
            if label is not None:
                self.check_kind(label, origin)
            if label is None or (number := self.number(label)) is not None:
                targets.append(-1 if label is None else number)
                continue
            if label not in self._others:
                self._others.append(label)
            targets.append(self.size + self._others.index(label))
        return np.array([*targets, -1])

    def settled(self, target: Tensor, scores: Tensor) -> Tensor:
        """Where several classes are right, the one of them that has the highest of `scores` (n, classes)."""
        if not self._choices:
            return target
        barred = self._barred_choices(scores.device)[(target - self.size).clamp(0, self._choices - 1)]
        is_open = (target >= self.size) & (target < self.size + self._choices)
        return (scores - barred).argmax(1).where(is_open, target)

    def settled_by(self, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The same, given only the predicted classes."""
        if not self._choices:
            return target
        return self.settled(torch.from_numpy(target), torch.eye(self.size)[predicted]).numpy()

    def loss(
        self, logits: Tensor, target: Tensor, categories: Tensor | None, smoothing: float, balance: float = 0.0
    ) -> Tensor:
        """Cross-entropy, plus one less the mean IoU of the probabilities. Both go by the whole batch's classes."""
        logits = logits.flatten(0, 1).float()
        target = self.settled(target.flatten(), logits.detach())
        logs = logits.T.contiguous().log_softmax(0)  # Classes first: torch is slow along a short last axis.
        truth = (target == torch.arange(self.size, device=target.device)[:, None]).float()
        sizes = truth.sum(1)
        weights = sizes.clamp_min(1) ** -balance @ truth
        entropy = -((truth * (1 - smoothing) + smoothing / self.size) * logs).sum(0) @ weights
        probabilities = logs.exp() * (target >= 0)
        right = (probabilities * truth).sum(1)
        missed = (1 - right / (sizes + probabilities.sum(1) - right).clamp_min(1)) * (sizes > 0)
        return entropy / weights.sum().clamp_min(1e-6) + missed.sum() / (sizes > 0).sum().clamp_min(1)

    def score(self, tallies: list[metrics.Tally]) -> Scores:
        """Each tally is of an area."""
        others = [ASPRS_NAMES.get(label, label) if isinstance(label, int) else label for label in self._others]
        uses = Counter([*self.vocabulary.names, *others])
        names = [
            str(name if uses[name] == 1 else f"{name} ({label})")
            for name, label in zip(others, self._others, strict=True)
        ]
        return metrics.scene_scores(tallies, [*self.vocabulary.names, *names])
