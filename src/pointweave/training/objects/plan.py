"""The plan of a run on single objects."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from pointweave.data.samples import Sample, Store
from pointweave.data.splits import fingerprints_of
from pointweave.errors import PointweaveError
from pointweave.models.checkpoint import Checkpoint
from pointweave.models.familiarity import Familiarity
from pointweave.tasks import ObjectTask
from pointweave.training.objects.batches import Batches
from pointweave.training.objects.dividing import divide, learnt_by
from pointweave.training.objects.familiarity import fit_familiarity
from pointweave.training.objects.format_1 import migrate
from pointweave.training.objects.messages import describe
from pointweave.training.objects.resolving import resolve
from pointweave.training.objects.survey import Survey
from pointweave.training.objects.validation import validate
from pointweave.training.plan import Plan, Validated
from pointweave.training.processes import Processes
from pointweave.training.state import Progress


@dataclass(frozen=True)
class ObjectPlan(Plan):
    task: ObjectTask
    store: Store
    training: list[Sample]
    validation: list[Sample]

    def radius_of(self, sample: Sample) -> float:
        return sample.radius * self.card.preprocessing.units_in(sample.unit)

    @property
    def clouds_per_step(self) -> int:
        return -(-len(self.training) // self.steps_per_epoch)

    def trial(self, clouds: int) -> Self:
        return replace(self, training=self.training[:clouds], validation=self.training[:4], steps_per_epoch=1)

    def batches(self, rank: int = 0, processes: int = 1) -> Batches:
        return Batches(self, rank, processes)

    def validate(
        self, network: nn.Module, processes: Processes, temperature: float = 1.0, *, draw: bool = False
    ) -> Validated:
        return validate(network, self, processes, temperature)

    def fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        trained, validated = (fingerprints_of(own, self.recipe.rotation) for own in (self.training, self.validation))
        return np.unique(np.concatenate([trained, self.start.trained_on]), axis=0) if self.start else trained, validated

    def familiarity(self) -> Familiarity | None:
        return fit_familiarity(self)

    def facts(self) -> dict[str, Any]:
        name = self.dataset.relative_name
        return {
            "files": {name(sample.entry): sample.checksum for sample in self.training + self.validation},
            "held_out": [name(sample.entry) for sample in self.validation],
            "label_ids": self.store.settings.model_dump(include={"las_classes", "aliases"}),
        }

    def describe(self) -> str:
        return describe(self)


def make_plan(
    found: Survey, start: Checkpoint | None, saved: Progress | None, device: torch.device, processes: int
) -> ObjectPlan:
    if saved and saved.format_version == 1:
        migrate(saved, found.recipe, found.samples, found.dataset, learnt_by(start))
    task, training, validation = divide(found, start, saved.held_out if saved else None)
    if len(training) < 2 * processes:
        raise PointweaveError(f"{processes} processes need two clouds each, and there are {len(training)} to train on")
    recipe, card = resolve(found, task, training, start, device)
    # Batches are equal to within one cloud, so no process gets a lone cloud, which batch norm cannot use.
    steps = min(-(-len(training) // recipe.batch_size), len(training) // (2 * processes))
    return ObjectPlan(
        recipe=recipe,
        card=card,
        task=task,
        dataset=found.dataset,
        start=start,
        device=device,
        processes=processes,
        steps_per_epoch=steps,
        store=found.store,
        training=training,
        validation=validation,
    )
