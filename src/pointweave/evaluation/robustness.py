"""Scores on corrupted copies of clouds."""

from statistics import fmean

import numpy as np
import torch

from pointweave.config.terms import Scores
from pointweave.evaluation.corruptions import CORRUPTIONS, LEVELS, MODELNET_C, SCANS, Subject
from pointweave.evaluation.scoring import Example, tally_example
from pointweave.inference.predictor import Predictor
from pointweave.sampling.objects import Placed
from pointweave.sampling.subsets import draw_subset
from pointweave.sampling.views import cut_views
from pointweave.tasks.metrics import Tally

_CLEAN = "clean", 0
_KINDS = [_CLEAN, *((name, level) for name in CORRUPTIONS for level in range(LEVELS))]


class Robustness:
    """ModelNet-C corrupts one view of a cloud, as thinning a dense one would leave the network as many points.

    A scan is taken of the whole subset.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._tallies: dict[tuple[str, int], list[Tally]] = {kind: [] for kind in _KINDS}
        self._random = np.random.default_rng(0)

    def add(self, clean: Example) -> None:
        answers = self._predictor.run(self._corrupted(clean, *kind) for kind in _KINDS)
        for kind, (example, probabilities) in zip(_KINDS, answers, strict=True):
            self._tallies[kind].append(tally_example(self._predictor.task, example, probabilities))

    def scores(self) -> Scores:
        task = self._predictor.task
        figures = {kind: task.score(tallies)[task.headlines[0]] for kind, tallies in self._tallies.items()}
        clean = figures.pop(_CLEAN)
        levels = {name: [figures[name, level] for level in range(LEVELS)] for name in CORRUPTIONS}
        mean, scan_mean = (fmean(fmean(levels[name]) for name in names) for names in (MODELNET_C, SCANS))
        return {
            "metric": task.headlines[0],
            "clean": clean,
            "mean": mean,
            "scan_mean": scan_mean,
            "corruptions": levels,
        }

    def _corrupted(self, clean: Example, name: str, level: int) -> Example:
        """Rid of strays, centred and scaled again, as a file of these points would be."""
        settings = self._predictor.settings
        view = clean.subset if name in SCANS else cut_views(clean.subset, settings)[0, : len(clean.subset)]
        origins = torch.arange(len(view))
        if name in CORRUPTIONS:
            view, origins = CORRUPTIONS[name](Subject(view, level, "normals" in settings.features, self._random))
        rows, points, _, radius = draw_subset(view[:, :3].double(), settings)
        truth = self._predictor.task.sampler.targets_at(clean.subset_truth, origins[rows])
        subset = torch.cat([points, view[rows, 3:]], 1)
        placed = Placed(torch.arange(len(rows)), points, len(rows))
        return Example(clean.name, subset, clean.radius * float(radius), clean.category, placed, truth, truth)
