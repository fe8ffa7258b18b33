"""From a box of a scene to the probabilities of its points. The network also sees a halo around it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pointweave.config import Preprocessing
from pointweave.inference.devices import autocast, explaining_memory
from pointweave.inference.predictor import check_votes
from pointweave.models.scenes import SceneNetwork
from pointweave.sampling.scenes.frames import CELL, PATCH, Box
from pointweave.sampling.scenes.inputs import network_input
from pointweave.sampling.scenes.patches import Scene
from pointweave.sampling.scenes.rows import CODE, values_of

HALO = 24 * CELL
RIM = PATCH  # The floor is sought this far around a box, and so much is borrowed from a neighbouring tile.


class Answers(NamedTuple):
    """For the tile's own rows in a box, in the order of the spill."""

    rows: np.ndarray
    probabilities: Tensor  # (classes, n)


@dataclass(frozen=True)
class Labeller:
    network: nn.Module  # In evaluation mode.
    settings: Preprocessing
    classes: int
    precision: str = "fp32"
    temperature: float = 1.0
    votes: int = 1  # Each sees the scene from another heading.

    def __post_init__(self) -> None:
        check_votes(self.votes)

    def answer(self, scene: Scene, box: Box) -> Answers:
        rows, own = scene.around(box.grown(RIM))
        is_inside = box.holds(rows)
        own = own[is_inside[own]]
        if not len(own):
            return Answers(rows[:0], torch.empty(self.classes, 0))
        shown = np.flatnonzero(box.grown(HALO).holds(rows))
        middle = np.array([(box.west + box.east) // 2, (box.south + box.north) // 2, np.median(rows[:, 2])], int)
        points = (rows[:, :CODE] - (middle // PATCH * PATCH).astype(np.int32)).astype(np.float32) / CELL
        headings = (_turned(points, vote * math.pi * (3 - math.sqrt(5))) for vote in range(self.votes))
        clouds = (network_input(turned, values_of(rows), shown, self.settings) for turned in headings)
        total = sum(self._probabilities(cloud, is_inside[shown]) for cloud in clouds)
        places = np.empty(len(rows), np.int64)
        places[shown] = np.arange(len(shown))
        return Answers(rows.take(own, 0), torch.from_numpy(total.take(places[own], 1)).div_(self.votes))  # type: ignore[union-attr]

    def _probabilities(self, cloud: Tensor, is_wanted: np.ndarray) -> np.ndarray:
        if isinstance(self.network, SceneNetwork):
            return self._forward(cloud).numpy()
        return self._in_crops(cloud, is_wanted)

    def _forward(self, cloud: Tensor) -> Tensor:
        device = next(self.network.parameters()).device
        with torch.no_grad(), autocast(device, self.precision), explaining_memory("try --device cpu"):
            logits = self.network(cloud.to(device)[None])[0]
        return logits.T.float().contiguous().div_(self.temperature).softmax(0).cpu()

    def _in_crops(self, cloud: Tensor, is_wanted: np.ndarray) -> np.ndarray:
        """Any other network has learnt crops of one size. They overlap, and each counts most at its middle."""
        size = self.settings.points
        order = np.lexsort(cloud[:, :3].numpy().T[::-1])
        cloud = cloud[order]
        x, y = cloud[:, :2].numpy().T.copy()
        totals = np.zeros((self.classes, len(cloud)), np.float32)
        is_waiting = is_wanted[order]
        while is_waiting[centre := is_waiting.argmax()]:
            distances = (x - x[centre]) ** 2 + (y - y[centre]) ** 2
            distances[centre] = -1
            crop = np.sort(distances.argpartition(min(size, len(cloud)) - 1)[:size])
            shown = cloud[np.resize(crop, size)]
            shown[:, :3] -= cloud[centre, :3]
            weights = 1.01 - distances[crop].clip(0) / max(distances[crop].max(), 1e-12)
            totals[:, crop] += self._forward(shown)[:, : len(crop)].numpy() * weights
            is_waiting[crop[weights > 0.4]] = False
        return (totals / totals.sum(0).clip(1e-12))[:, order.argsort()]


def _turned(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], np.float32) if angle else points
