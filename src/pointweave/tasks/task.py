"""What every task has: a vocabulary, a loss and scores."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from pointweave.config import Vocabulary
from pointweave.config.terms import Label, Scores, TaskName
from pointweave.data.vocabulary import fold
from pointweave.errors import PointweaveError
from pointweave.tasks import metrics


class Index:
    """Finds a name's place in a list, if need be in another letter case."""

    def __init__(self, known: Sequence[Label]) -> None:
        uses = Counter(map(fold, known))
        self._exact = {name: place for place, name in enumerate(known)}
        self._folded = {fold(name): place for name, place in self._exact.items() if uses[fold(name)] == 1}

    def __call__(self, name: Label | None) -> int | None:
        return None if name is None else self._exact.get(name, self._folded.get(fold(name)))


class Task(ABC):
    name: ClassVar[TaskName]
    headlines: ClassVar[tuple[str, ...]]  # The checkpoint is chosen by their mean.
    per_point: ClassVar[bool]  # Whether each point gets an answer, or the whole cloud one.

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.size = len(vocabulary.labels)
        self.number = Index(vocabulary.labels)

    def check_kind(self, label: Label, origin: object) -> None:
        """Numbers and words never stand for each other."""
        if type(label) is not type(example := self.vocabulary.labels[0]):
            raise PointweaveError(f"{origin}: has labels like {label!r}, but the model's are like {example!r}")

    @abstractmethod
    def loss(
        self, logits: Tensor, target: Tensor, categories: Tensor | None, smoothing: float, balance: float = 0.0
    ) -> Tensor: ...

    @abstractmethod
    def score(self, tallies: list[metrics.Tally]) -> Scores: ...
