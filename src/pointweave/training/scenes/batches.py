"""The crops of each step. They depend on the seed and the step alone, so a run can resume anywhere."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pointweave.inference.devices import seed_device
from pointweave.inference.threads import mapped, usable_threads
from pointweave.sampling.scenes.crops import draw_crop
from pointweave.sampling.scenes.rows import CODE
from pointweave.training.plan import Batch
from pointweave.training.scenes.survey import PLOT_CELLS

if TYPE_CHECKING:
    from pointweave.training.scenes.plan import ScenePlan

_RARITY = 0.6  # A point's chance to be a crop's centre is its class's size to the power of minus this.


class Crops:
    def __init__(self, plan: "ScenePlan", rank: int, processes: int) -> None:
        self._plan, self._rank = plan, rank
        self._count = -(-plan.recipe.batch_size // processes)
        _, _, codes, counts = plan.centres.T
        classes = plan.targets[codes]
        self._chances = np.cumsum(counts * np.bincount(classes, counts)[classes] ** -_RARITY)

    def draw(self, step: int, points: int) -> Batch:
        plan = self._plan
        random = np.random.default_rng([*plan.seeds, step, self._rank])
        seed_device(plan.device, int(random.integers(2**62)))
        threads = 1 if plan.device.type == "cpu" else min(usable_threads(), self._count)
        crops = mapped(partial(self._crop, points), random.spawn(self._count), threads)
        clouds, targets = (torch.stack(own).to(plan.device) for own in zip(*crops, strict=True))
        return Batch(clouds, targets, None, clouds.new_zeros(()))

    def _crop(self, points: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        plan = self._plan
        place, key, code, _ = plan.centres[self._chances.searchsorted(random.random() * self._chances[-1])].tolist()
        tile = plan.training[place]
        box = plan.found.plots.box(key, tile.tile.frame).grown(1)
        rows = tile.scene.patches.read(box).rows
        rows = rows[box.holds(rows)]
        centre = rows[random.choice(np.flatnonzero(rows[:, CODE] == code)), :CODE]
        settings = plan.card.preprocessing.model_copy(update={"points": points})
        cloud, rows = draw_crop(tile.scene, centre, len(rows) / PLOT_CELLS**2, settings, plan.recipe, random)
        is_kept_back = plan.division.is_kept_back(tile.tile.frame.metres(rows[:, :2]))
        return cloud, torch.from_numpy(np.where(is_kept_back, -1, plan.targets[rows[:, CODE]]))
