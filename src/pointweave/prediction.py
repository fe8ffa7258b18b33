"""From pools to probabilities, in batches, holding only a few clouds at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import torch
from torch import Tensor

from pointweave.config import ModelCard, Preprocessing
from pointweave.data.augmentation import deform
from pointweave.data.preprocessing import to_model_units, view_rows, with_normals
from pointweave.devices import autocast, explaining_memory
from pointweave.errors import PointweaveError
from pointweave.models.network import Embedding, Network
from pointweave.tasks import TASKS, Task

_BATCH_POINTS = 16_384  # Enough to hide the cost of a call.
_HELD_POINTS = 1_000_000  # Whole clouds wait beside their pools, so large ones do not wait for company.
_SCALES = (0.8, 0.9, 1.0, 1.1, 1.2)  # The CT-block paper's multi-scale test.
_MOST_VOTES = 100


@dataclass(frozen=True)
class Job[T]:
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
    temperature: float = 1.0
    votes: int = 1  # Each after the first sees other points of the pool, a little stretched.
    multi_scale: bool = False

    @classmethod
    def of(cls, card: ModelCard, network: Network, precision: str = "fp32") -> Self:
        return cls(network, TASKS[card.task](card.vocabulary), card.preprocessing, precision, card.temperature)

    def __post_init__(self) -> None:
        if not isinstance(self.votes, int) or not 1 <= self.votes <= _MOST_VOTES:
            raise PointweaveError(f"votes must be from 1 to {_MOST_VOTES}, not {self.votes!r}")
        if self.multi_scale and self.settings.radius is not None:
            raise PointweaveError("the multi-scale test changes sizes, which this model goes by; use --votes")

    def run[T](self, jobs: Iterable[Job[T]]) -> Iterator[tuple[Job[T], Tensor]]:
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

    def embed(self, job: Job[Any], count: int) -> Embedding:
        """The features (D,) of the pool's first view, and those (n, D') of the rows in its first `count` views."""
        views = with_normals(job.pool, self.settings)[view_rows(len(job.pool), self.settings.points, count)]
        radii, categories = self._facts([job] * count)
        with torch.no_grad(), autocast(self._device, self.precision):
            shape, points = self.network.features(self._clouds(views, radii), categories)
        return Embedding(shape[0].float().cpu(), points.flatten(0, 1)[: len(job.pool)].float().cpu())

    def probabilities(self, views: Tensor, radii: Tensor, categories: Tensor | None) -> Tensor:
        """Of each view (B, N, channels), or of each of its rows, given its cloud's radius and category number (B,)."""
        logits = self.network(self._clouds(views, radii), categories)
        return self.task.log_probabilities(logits.float() / self.temperature, categories).exp()

    @property
    def _device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _views(self, job: Job[Any]) -> int:
        return self.task.views(len(job.pool), self.settings.points)

    def _facts(self, owners: list[Job[Any]]) -> tuple[Tensor, Tensor | None]:
        radii = torch.tensor([job.radius for job in owners])
        return radii, self.task.category_numbers([job.category for job in owners], self._device)

    def _clouds(self, views: Tensor, radii: Tensor) -> Tensor:
        return to_model_units(views, radii, self.settings).to(self._device)

    def _answer(self, jobs: list[Job[Any]]) -> list[Tensor]:
        jobs = [replace(job, pool=with_normals(job.pool, self.settings)) for job in jobs]
        passes = [(vote, scale) for vote in range(self.votes) for scale in (_SCALES if self.multi_scale else [1.0])]
        totals = self._pass(jobs, *passes[0])
        for vote, scale in passes[1:]:
            totals = list(map(torch.add, totals, self._pass(jobs, vote, scale)))
        return [total.div_(len(passes)) for total in totals]

    def _pass(self, jobs: list[Job[Any]], vote: int, scale: float) -> list[Tensor]:
        cuts = [self._cut(job, vote) for job in jobs]
        views = torch.cat(cuts)
        if vote or scale != 1:
            stretch = _stretch(vote if self.settings.radius is None else 0)
            views = deform(views, scale * stretch, None, self.settings.has_normals)
        with torch.no_grad(), autocast(self._device, self.precision), explaining_memory("try --device cpu"):
            owners = [job for job in jobs for _ in range(self._views(job))]
            probabilities = self.probabilities(views, *self._facts(owners)).cpu()
        return list(map(self._join, jobs, cuts, probabilities.split([len(cut) for cut in cuts])))

    def _cut(self, job: Job[Any], vote: int) -> Tensor:
        size = len(job.pool)
        return job.pool[_order(size, vote)[view_rows(size, self.settings.points, self._views(job))]]

    def _join(self, job: Job[Any], views: Tensor, probabilities: Tensor) -> Tensor:
        """Every view has a say on every point, which evens out the chance of what each one saw."""
        says = map(partial(self.task.extend, pool=job.pool[:, :3].contiguous()), probabilities, views[..., :3])
        return reduce(Tensor.add_, says) / len(views)


def _order(size: int, vote: int) -> Tensor:
    return torch.randperm(size, generator=torch.Generator().manual_seed(vote)) if vote else torch.arange(size)


def _stretch(vote: int) -> Tensor:
    return torch.empty(3).uniform_(0.8, 1.25, generator=torch.Generator().manual_seed(vote)) if vote else torch.ones(3)
