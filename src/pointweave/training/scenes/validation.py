"""Scoring a network on the areas that are held out, and calibrating its confidence on them."""

from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pointweave.evaluation.calibration import fit_temperature
from pointweave.evaluation.scenes import add_scene
from pointweave.evaluation.scoring import Scored
from pointweave.inference.scenes.blocks import Labeller
from pointweave.inference.threads import mapped, usable_threads
from pointweave.report.records import Case
from pointweave.sampling.scenes.rows import CODE
from pointweave.tasks.metrics import Tally, tally
from pointweave.training.plan import Validated
from pointweave.training.processes import Processes
from pointweave.training.scenes.dividing import Area

if TYPE_CHECKING:
    from pointweave.training.scenes.plan import ScenePlan

_CALIBRATION_VALUES = 100_000


class _Answered(NamedTuple):
    name: str
    tally: Tally
    probabilities: Tensor  # Of a few of the points,
    truth: Tensor  # and their truth.
    drawn: tuple[np.ndarray, ...]  # What `Case.of_scene` takes.


def validate(network: nn.Module, plan: "ScenePlan", processes: Processes, temperature: float, draw: bool) -> Validated:
    if not plan.validation:
        return Validated({}, 1.0, [], [])
    labeller = Labeller(network.eval(), plan.card.preprocessing, plan.task.size, temperature=temperature)
    most = max(_CALIBRATION_VALUES // (len(plan.validation) * plan.task.size), 1)

    def answer(area: Area) -> _Answered:
        frame = area.tile.tile.frame
        rows, by_class = labeller.answer(area.tile.scene, plan.division.squares.box(area.key, frame))
        metres = frame.metres(rows[:, :CODE])
        is_barred = plan.division.is_for_testing(metres) | plan.is_learnt_otherwise[area.tile.entry](metres)
        truth = plan.task.settled(torch.from_numpy(np.where(is_barred, -1, plan.targets[rows[:, CODE]])), by_class.T)
        confidence, predicted = by_class.max(0)
        some = np.random.default_rng(0).permutation(len(rows))[:most]
        drawn = (metres, predicted.numpy(), confidence.numpy(), truth.numpy()) if draw else ()
        return _Answered(
            area.tile.entry.name, tally(truth, predicted, confidence), by_class.T[some], truth[some], drawn
        )

    answers = processes.join(list(mapped(answer, processes.part_of(plan.validation), usable_threads())))
    if not (answers := [one for one in answers if one.tally.pairs]):
        return Validated({}, 1.0, [], [])
    scored = Scored()
    for name, group in groupby(answers if draw else [], lambda one: one.name):
        own = list(group)
        metres, predicted, confidence, truth = map(np.concatenate, zip(*(one.drawn for one in own), strict=True))
        case = Case.of_scene(name, metres, predicted, confidence, truth)
        add_scene(scored, plan.task, case, [one.tally for one in own])
    scores = plan.task.score([one.tally for one in answers]) | {"count": len({one.name for one in answers})}
    fitted = fit_temperature(
        torch.cat([one.probabilities for one in answers]), torch.cat([one.truth for one in answers])
    )
    return Validated(scores, temperature * fitted, scored.worst, scored.files)
