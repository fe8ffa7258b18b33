"""Scoring a network on the validation samples, and calibrating its confidence on them."""

from typing import TYPE_CHECKING

import torch
from torch import nn

from pointweave.data.samples import Sample
from pointweave.evaluation.calibration import fit_temperature
from pointweave.evaluation.scoring import Example, Scorer
from pointweave.inference.predictor import Predictor
from pointweave.report.records import Case, keep_worst
from pointweave.sampling.objects import Placed
from pointweave.training.plan import Validated
from pointweave.training.processes import Processes

if TYPE_CHECKING:
    from pointweave.training.objects.plan import ObjectPlan

_CALIBRATION_VALUES = 400_000  # Probabilities to fit on, or more if each cloud is to give a row.


def validate(network: nn.Module, plan: "ObjectPlan", processes: Processes, temperature: float = 1.0) -> Validated:
    if not plan.validation:
        return Validated({}, 1.0, [], [])
    scorer = Scorer(Predictor(network.eval(), plan.task, plan.card.preprocessing, temperature=temperature))
    rows = max(_CALIBRATION_VALUES // (len(plan.validation) * plan.task.size), 1)
    examples = (_example(sample, plan) for sample in processes.part_of(plan.validation))
    answers = [
        (probabilities.view(-1, plan.task.size)[:rows].clone(), example.subset_truth.view(-1)[:rows].clone())
        for example, probabilities in scorer.run(examples)
    ]
    worst: list[Case] = []
    for case in processes.join(scorer.worst):
        keep_worst(worst, case)
    found, truths = map(torch.cat, zip(*processes.join(answers), strict=True))
    scores = plan.task.score(processes.join(scorer.tallies))
    return Validated(scores, temperature * fit_temperature(found, truths), worst, processes.join(scorer.files))


def _example(sample: Sample, plan: "ObjectPlan") -> Example:
    task, entry = plan.task, sample.entry
    subset, subset_labels = plan.store.subset(sample)
    points, labels = plan.store.scored_points(sample)
    return Example(
        name=entry.name,
        subset=subset,
        radius=plan.radius_of(sample),
        category=task.choose_category(None, entry.group, entry.name),
        placed=Placed(torch.arange(len(points)), points, len(points)),
        truth=task.target(entry.group, labels, entry.name),
        subset_truth=task.target(entry.group, subset_labels, entry.name),
    )
