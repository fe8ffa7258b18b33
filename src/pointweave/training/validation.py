"""Scoring a network on the validation samples, and calibrating its confidence on them."""

from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from pointweave.config import Scores
from pointweave.data.samples import Sample, Store
from pointweave.models import Network
from pointweave.prediction import Job, Predictor
from pointweave.report.records import Case
from pointweave.scoring import Scorer, keep_worst, tally_pool
from pointweave.tasks import Task
from pointweave.training.plan import Plan
from pointweave.training.team import Team

_CALIBRATION_VALUES = 400_000  # Probabilities to fit on, or more if each cloud is to give a row.
_TEMPERATURES = torch.logspace(-3, 3, 73, base=2)


class Validated(NamedTuple):
    scores: Scores
    temperature: float
    worst: list[Case]


def validate(network: Network, plan: Plan, store: Store, team: Team, temperature: float = 1.0) -> Validated:
    """Each process takes its share of the samples, and all get the same answer."""
    if not plan.validation:
        return Validated({}, 1.0, [])

    def job(sample: Sample) -> Job[tuple[str, Tensor]]:
        (pool, labels), entry = store.pool(sample), sample.entry
        category = plan.task.choose_category(None, entry.group, entry.name)
        return Job(
            pool, plan.radius_of(sample), category, (entry.name, plan.task.target(entry.group, labels, entry.name))
        )

    predictor = Predictor(network.eval(), plan.task, plan.card.preprocessing, temperature=temperature)
    scorer, rows, answers = (
        Scorer(plan.task),
        max(_CALIBRATION_VALUES // (len(plan.validation) * plan.task.size), 1),
        [],
    )
    for asked, probabilities in predictor.run(map(job, team.part_of(plan.validation))):
        name, truth = asked.subject
        scorer.add(tally_pool(probabilities, truth, asked.category), name, asked.pool, probabilities, truth)
        answers.append((probabilities.view(-1, plan.task.size)[:rows].clone(), truth.view(-1)[:rows].clone()))
    worst: list[Case] = []
    for case in team.join(scorer.worst):
        keep_worst(worst, case)
    found, truths = map(torch.cat, zip(*team.join(answers), strict=True))
    return Validated(plan.task.score(team.join(scorer.tallies)), temperature * fit_temperature(found, truths), worst)


def lower_bound(scores: Scores, task: Task) -> float:
    """The least that the mean of the headline scores may truly be."""
    return fmean(scores[f"{name}_interval"][0] for name in task.headlines) if scores else 0.0


def fit_temperature(probabilities: Tensor, truth: Tensor) -> float:
    """The divisor of the logits that makes `truth` (n,) likeliest under `probabilities` (n, classes).

    As in Platt scaling, n answers vouch for no more than (n + 1) / (n + 2). Without that, a few that were all right
    would make the model certain of everything.
    """
    logs, truth = probabilities[truth >= 0].log(), truth[truth >= 0, None]
    others = logs.isfinite().scatter(1, truth, False)
    if not others.any():
        return 1.0
    doubt = 1 / (len(truth) + 2)
    targets = (others * doubt / others.sum(1, keepdim=True).clamp_min(1)).scatter(1, truth, 1 - doubt)
    logs = logs.clamp_min(-1000)
    fits = torch.stack([((logs / temperature).log_softmax(1) * targets).sum() for temperature in _TEMPERATURES])
    return float(_TEMPERATURES[fits.argmax()])
