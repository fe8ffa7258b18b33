"""The memory that a step will take, measured on a throwaway network."""

import torch

from pointweave.errors import PointweaveError
from pointweave.inference.devices import free_memory
from pointweave.training.learner import MEMORY_REMEDY, Learner
from pointweave.training.plan import Plan

_PROBE_POINTS = 512
_SURELY_FITS = 70_000  # Points in a step.


def check_memory(plan: Plan, processes: int) -> None:
    """Linux kills a process that runs out, without a word. So refuse a step whose saved tensors alone cannot fit."""
    points = plan.clouds_per_step * plan.card.preprocessing.points
    if plan.device.type != "cpu" or points < _SURELY_FITS:
        return
    trial = plan.trial(2)
    learner = Learner(trial)
    batches = trial.batches()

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
