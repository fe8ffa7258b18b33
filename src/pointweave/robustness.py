"""Scores on corrupted copies of clouds."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from pointweave.config import Scores
from pointweave.data.corruptions import CORRUPTIONS, LEVELS, Trial
from pointweave.data.pools import draw_pool
from pointweave.metrics import Tally
from pointweave.prediction import Job, Predictor
from pointweave.scoring import tally_pool

_CLEAN = "clean", 0
_Kind = tuple[str, int]  # A corruption and its level.


class Robustness:
    """What is corrupted is one view of a cloud, as thinning a dense scan would leave the network as many points."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._tallies = predictor, defaultdict[_Kind, list[Tally]](list)
        self._random = np.random.default_rng(0)

    def add(self, clean: Job[Tensor]) -> None:
        """The job's subject is its pool's truth."""
        for job, probabilities in self._predictor.run(self._copies(clean)):
            kind, truth = job.subject
            self._tallies[kind].append(tally_pool(probabilities, truth, job.category))

    def scores(self) -> Scores:
        task = self._predictor.task
        figures = {kind: task.score(tallies)[task.headlines[0]] for kind, tallies in self._tallies.items()}
        clean = figures.pop(_CLEAN)
        levels = {name: [figures[name, level] for level in range(LEVELS)] for name in CORRUPTIONS}
        return {"metric": task.headlines[0], "clean": clean, "mean": fmean(figures.values()), "corruptions": levels}

    def _copies(self, clean: Job[Tensor]) -> Iterator[Job[tuple[_Kind, Tensor]]]:
        settings = self._predictor.settings
        view = clean.pool[: settings.points]
        yield self._job(clean, _CLEAN, view, torch.arange(len(view)))
        for name, corrupt in CORRUPTIONS.items():
            for level in range(LEVELS):
                trial = Trial(view, level, "normals" in settings.features, self._random)
                yield self._job(clean, (name, level), *corrupt(trial))

    def _job(self, clean: Job[Tensor], kind: _Kind, view: Tensor, origins: Tensor) -> Job[tuple[_Kind, Tensor]]:
        """Rid of strays, centred and scaled again, as a file of these points would be."""
        rows, points, _, radius = draw_pool(view[:, :3].double(), self._predictor.settings)
        truth = self._predictor.task.of_rows(clean.subject, origins[rows])
        return Job(torch.cat([points, view[rows, 3:]], 1), clean.radius * float(radius), clean.category, (kind, truth))
