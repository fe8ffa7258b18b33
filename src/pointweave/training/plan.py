"""Every decision of a run, made before its first step."""

from dataclasses import dataclass, replace

import torch
from torch import nn

from pointweave.config import ModelCard, Resolved
from pointweave.data.samples import Sample
from pointweave.errors import PointweaveError
from pointweave.models import transfer
from pointweave.models.checkpoint import Checkpoint, build_network, checksum_of
from pointweave.tasks import Task
from pointweave.training.dividing import divide
from pointweave.training.resolving import resolve
from pointweave.training.schedule import points_at
from pointweave.training.survey import Survey

_MOST_VALIDATIONS = 30  # On a small set with many epochs, more would cost time and only add chances for luck.


@dataclass(frozen=True)
class Plan:
    recipe: Resolved
    card: ModelCard
    task: Task
    training: list[Sample]
    validation: list[Sample]
    start: Checkpoint | None  # The model to fine-tune.
    device: torch.device
    processes: int
    steps_per_epoch: int
    seeds: tuple[int, ...]  # Of the batches.

    @property
    def steps(self) -> int:
        return self.recipe.epochs * self.steps_per_epoch

    def radius_of(self, sample: Sample) -> float:
        return sample.radius * self.card.preprocessing.units_in(sample.unit)

    def points_in(self, epoch: int) -> int:
        return points_at(self.recipe.growth, self.card.preprocessing.points, epoch / self.recipe.epochs)

    def validates_after(self, epoch: int) -> bool:
        return (self.recipe.epochs - epoch) % -(-self.recipe.epochs // _MOST_VALIDATIONS) == 0

    def at(self, epoch: int) -> "Plan":
        """For a model saved after that epoch, which has only learnt clouds as dense as that epoch's."""
        preprocessing = self.card.preprocessing.changed(points=self.points_in(epoch))
        return replace(self, card=self.card.changed(preprocessing=preprocessing))

    def lasting(self, epochs: int) -> "Plan":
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


def make_plan(
    found: Survey, start: Checkpoint | None, held_out: list[str] | None, device: torch.device, processes: int
) -> Plan:
    task, training, validation = divide(found, start, held_out)
    if len(training) < 2 * processes:
        raise PointweaveError(f"{processes} processes need two clouds each, and there are {len(training)} to train on")
    recipe, card = resolve(found, task, training, start, device)
    # Batches are equal to within one cloud, so no process gets a lone cloud, which batch norm cannot use.
    steps = min(-(-len(training) // recipe.batch_size), len(training) // (2 * processes))
    # With the seed alone, a model that is trained further on its own files would be shown the same batches again.
    seeds = recipe.seed, *([int(checksum_of(start.network.state_dict())[:8], 16)] if start else [])
    return Plan(recipe, card, task, training, validation, start, device, processes, steps, seeds)
