"""From pools to probabilities, in batches, holding only a few clouds at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from pointweave.config import Preprocessing
from pointweave.data.preprocessing import to_model_units, view_rows
from pointweave.devices import autocast
from pointweave.models import Network
from pointweave.tasks import Task

T = TypeVar("T")
_BATCH_POINTS = 16_384  # Enough to hide the cost of a call.
_HELD_POINTS = 1_000_000  # Whole clouds wait beside their pools, so large ones do not wait for company.


@dataclass(frozen=True)
class Job(Generic[T]):
    pool: Tensor
    radius: float
    category: str | None
    subject: T  # Whatever the caller wants back with the answer.
    held_points: int = 0


@dataclass(frozen=True)
class Predictor:
    network: Network  # In evaluation mode.
    task: Task
    settings: Preprocessing
    precision: str = "fp32"

    def run(self, jobs: Iterable[Job[T]]) -> Iterator[tuple[Job[T], Tensor]]:
        """Each job, in order, with its probabilities: (classes,), or (pool, classes) from a segmenter."""
        waiting: list[Job[T]] = []
        for job in jobs:
            waiting.append(job)
            points = sum(map(self._views, waiting)) * self.settings.points
            if points >= _BATCH_POINTS or sum(job.held_points for job in waiting) >= _HELD_POINTS:
                yield from zip(waiting, self._answer(waiting), strict=True)
                waiting = []
        if waiting:
            yield from zip(waiting, self._answer(waiting), strict=True)

    def _views(self, job: Job[T]) -> int:
        return self.task.views(len(job.pool), self.settings.points)

    def _answer(self, jobs: list[Job[T]]) -> list[Tensor]:
        device, counts = next(self.network.parameters()).device, [self._views(job) for job in jobs]
        owners = [job for job in jobs for _ in range(self._views(job))]
        views = torch.cat([job.pool[view_rows(len(job.pool), self.settings.points, self._views(job))] for job in jobs])
        views = to_model_units(views, torch.tensor([job.radius for job in owners]), self.settings)
        categories = self.task.category_numbers([job.category for job in owners], device)
        with torch.no_grad(), autocast(device, self.precision):
            logits = self.network(views.to(device), categories)
        probabilities = self.task.log_probabilities(logits, categories).exp().cpu().split(counts)
        return [self.task.join(views, len(job.pool)) for views, job in zip(probabilities, jobs, strict=True)]
