"""The time that a plan will take, measured on a throwaway network."""

import time
from bisect import bisect
from collections.abc import Callable
from functools import partial

import numpy as np

from pointweave.training.learner import Learner
from pointweave.training.plan import Plan
from pointweave.training.processes import Processes

_MOST_EPOCHS = 100_000


def _seconds(work: Callable[[], object]) -> float:
    """After a first call, which may compile."""
    work()
    began = time.perf_counter()
    calls = 0
    while calls < 2 or time.perf_counter() - began < 0.3:
        work()
        calls += 1
    return (time.perf_counter() - began) / calls


class Timing:
    """How fast this process trains, at the run's least and greatest point count, and scores."""

    def __init__(self, plan: Plan, processes: Processes) -> None:
        self._plan, self._processes = plan, processes.size
        trial = plan.trial(plan.clouds_per_step)
        learner = Learner(trial)
        batches = trial.batches(processes.rank, processes.size)

        def step(points: int) -> float:
            return float(learner.step(batches.draw(0, points), 0))

        self._sizes = sorted({plan.lasting(_MOST_EPOCHS).points_in(1), plan.card.preprocessing.points})
        self._steps = [_seconds(partial(step, size)) for size in self._sizes]
        validate = partial(trial.validate, learner.result, Processes(plan.device))
        self.scoring = _seconds(validate) / len(trial.validation) if trial.validation else 0.0

    def seconds(self, epochs: int) -> float:
        run = self._plan.lasting(epochs)
        numbers = range(1, epochs + 1)
        sizes = np.log([run.points_in(epoch) for epoch in numbers])
        training = np.exp(np.interp(sizes, np.log(self._sizes), np.log(self._steps))).sum() * run.steps_per_epoch
        scored = (1 + sum(map(run.validates_after, numbers))) * len(run.validation) / self._processes
        return float(training + scored * self.scoring)


def epochs_within(deadline: float, plan: Plan, processes: Processes) -> int:
    """`deadline` is on the monotonic clock. The slowest process decides."""
    timing = Timing(plan, processes)
    epochs = bisect(range(1, _MOST_EPOCHS), deadline - time.monotonic(), key=timing.seconds)
    return min(processes.gather(epochs))
