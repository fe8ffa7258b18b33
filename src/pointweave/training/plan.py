"""Every decision of a run, made before its first step. Objects and scenes each fill in what depends on their data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from pointweave.config import ModelCard, Resolved
from pointweave.config.terms import Scores
from pointweave.data.dataset import Dataset
from pointweave.models import transfer
from pointweave.models.checkpoint import Checkpoint, build_network, checksum_of
from pointweave.models.familiarity import Familiarity
from pointweave.report.records import Case, FileRow
from pointweave.tasks import Task
from pointweave.training.processes import Processes
from pointweave.training.schedule import points_at

_MOST_VALIDATIONS = 30  # On a small set with many epochs, more would cost time and only add chances for luck.


class Batch(NamedTuple):
    clouds: Tensor
    targets: Tensor
    categories: Tensor | None
    foreign: Tensor  # The share of each cloud that comes from the one before it.


class BatchSource(Protocol):
    def draw(self, step: int, points: int) -> Batch:
        """It depends on the seed and the step alone. Also seeds the device's random numbers, for dropout."""


class Validated(NamedTuple):
    scores: Scores
    temperature: float
    worst: list[Case]
    files: list[FileRow]


@dataclass(frozen=True)
class Plan(ABC):
    recipe: Resolved
    card: ModelCard
    task: Task
    dataset: Dataset
    start: Checkpoint | None  # The model to fine-tune.
    device: torch.device
    processes: int
    steps_per_epoch: int
    validation: Sequence[Any]  # Clouds, or areas.

    @property
    @abstractmethod
    def clouds_per_step(self) -> int: ...

    @abstractmethod
    def trial(self, clouds: int) -> Self:
        """With one step of so many clouds and little to validate on, for measuring."""

    @abstractmethod
    def batches(self, rank: int = 0, processes: int = 1) -> BatchSource: ...

    @abstractmethod
    def validate(
        self, network: nn.Module, processes: Processes, temperature: float = 1.0, *, draw: bool = False
    ) -> Validated:
        """Each process takes its share, and all get the same answer. Only with `draw` need it have cases and files."""

    @abstractmethod
    def fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        """Of all that the model will have learnt, and of what validates it."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The fields of `Progress` that tell this run's data from another's."""

    @abstractmethod
    def describe(self) -> str: ...

    def familiarity(self) -> Familiarity | None:
        """Of a classifier. It follows from the data alone."""
        return None

    @property
    def steps(self) -> int:
        return self.recipe.epochs * self.steps_per_epoch

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        """Of the batches. With the seed alone, a model that is trained further would be shown the same ones again."""
        return self.recipe.seed, *([int(checksum_of(self.start.network.state_dict())[:8], 16)] if self.start else [])

    def headline(self, length: str) -> str:
        origin = f" from {self.card.recipe['init']}" if self.start else ""
        place = f"{self.device.type} with {self.processes} processes" if self.processes > 1 else self.device
        terms = f"\nThe model will be bound by its data's terms: {self.card.terms}" if self.card.terms else ""
        return (
            f"Training {self.card.network}{origin} on {place} in {self.recipe.precision}: "
            f"{length}, {self.card.preprocessing.up.upper()} up.{terms}"
        )

    def points_in(self, epoch: int) -> int:
        return points_at(self.recipe.growth, self.card.preprocessing.points, epoch / self.recipe.epochs)

    def validates_after(self, epoch: int) -> bool:
        return (self.recipe.epochs - epoch) % -(-self.recipe.epochs // _MOST_VALIDATIONS) == 0

    def at(self, epoch: int) -> Self:
        """For a model saved after that epoch, which has only learnt clouds as dense as that epoch's."""
        preprocessing = self.card.preprocessing.changed(points=self.points_in(epoch))
        return replace(self, card=self.card.changed(preprocessing=preprocessing))

    def lasting(self, epochs: int) -> Self:
        card = self.card.changed(recipe=self.card.recipe | {"epochs": epochs})
        return replace(self, recipe=self.recipe.changed(epochs=epochs), card=card)

    def first_network(self) -> nn.Module:
        network = build_network(self.card)
        if start := self.start:
            known, wanted = (card.preprocessing.network_channels for card in (start.card, self.card))
            if (start.card.task, start.card.vocabulary, known) == (self.card.task, self.card.vocabulary, wanted):
                network.load_state_dict(start.network.state_dict())
            else:
                transfer(start.network, network, [known.index(name) if name in known else None for name in wanted])
        return network.to(self.device)
