"""The time and memory that a plan will take, measured on a throwaway network."""

import time
from bisect import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from pointweave.data.samples import Store
from pointweave.devices import free_memory
from pointweave.errors import PointweaveError
from pointweave.training.batches import Batches
from pointweave.training.learner import Learner
from pointweave.training.plan import Plan
from pointweave.training.team import Team
from pointweave.training.validation import validate

MEMORY_REMEDY = "lower --batch-size or --points"
_MOST_EPOCHS = 100_000
_PROBE_POINTS = 512
_SURELY_FITS = 50_000  # Points in a step.


def _seconds(work: Callable[[], object]) -> float:
    """After a first call, which may compile."""
    work()
    began, calls = time.perf_counter(), 0
    while calls < 2 or time.perf_counter() - began < 0.3:
        work()
        calls += 1
    return (time.perf_counter() - began) / calls


def time_model(plan: Plan, store: Store, team: Team) -> Callable[[int], float]:
    """From a number of epochs to the seconds that they would take."""
    few = plan.training[: len(plan.training) // plan.steps_per_epoch]
    trial = replace(plan, training=few, validation=plan.validation[:4], steps_per_epoch=1)
    learner, batches = Learner(trial), Batches(trial, store, team.rank, team.size)
    sizes = sorted({plan.lasting(_MOST_EPOCHS).points_in(1), plan.card.preprocessing.points})
    steps = [_seconds(lambda size=size: float(learner.step(batches.draw(0, size), 0))) for size in sizes]  # type: ignore[misc]
    scoring = _seconds(lambda: validate(learner.result, trial, store, Team(plan.device))) if plan.validation else 0
    scoring *= len(plan.validation) / max(len(trial.validation), 1) / team.size

    def seconds(epochs: int) -> float:
        run, numbers = plan.lasting(epochs), range(1, epochs + 1)
        each = np.exp(np.interp(np.log([run.points_in(epoch) for epoch in numbers]), np.log(sizes), np.log(steps)))
        return float(each.sum()) * run.steps_per_epoch + scoring * (1 + sum(map(run.validates_after, numbers)))

    return seconds


def epochs_within(deadline: float, plan: Plan, store: Store, team: Team) -> int:
    """`deadline` is on the monotonic clock. The slowest process decides."""
    seconds = time_model(plan, store, team)
    epochs = bisect(range(1, _MOST_EPOCHS), deadline - time.monotonic(), key=seconds)
    return min(team.gather(epochs))


def check_memory(plan: Plan, store: Store, processes: int) -> None:
    """Linux kills a process that runs out, without a word. So refuse a step whose saved tensors alone cannot fit."""
    points = -(-len(plan.training) // plan.steps_per_epoch) * plan.card.preprocessing.points
    if plan.device.type != "cpu" or points < _SURELY_FITS:
        return
    trial = replace(plan, training=plan.training[:2], steps_per_epoch=1)
    learner, batches = Learner(trial), Batches(trial, store, 0, 1)

    def saved_bytes(size: int) -> int:
        storages = {}

        def note(x: torch.Tensor) -> torch.Tensor:
            storages[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
            return x.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
            learner.step(batches.draw(0, size), 0)
        return sum(storages.values())

    needed = (saved_bytes(2 * _PROBE_POINTS) - saved_bytes(_PROBE_POINTS)) / (2 * _PROBE_POINTS) * points / processes
    if needed > (free := free_memory(plan.device)):
        raise PointweaveError(
            f"a step needs over {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free; {MEMORY_REMEDY}"
        )
