"""The papers' figures."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointweave.data.dataset import Dataset
from pointweave.model import Model
from pointweave.report.pictures import Panel, draw_clouds, draw_curves, error_colours, label_colours
from pointweave.report.records import Case
from pointweave.reproduction.results import Line

_SHAPES = 6


def _examples(model: Model, dataset: Dataset) -> list[Case]:
    """The first test shapes, of as many categories as there are: not picked for their looks."""
    seen = Counter[str | None]()
    ranks = {}
    for entry in dataset.entries:
        if entry.split == "test":
            ranks[entry] = seen[entry.group]
            seen[entry.group] += 1
    chosen = sorted(ranks, key=ranks.__getitem__)[:_SHAPES]
    return sorted(model.worst_cases(replace(dataset, entries=chosen)), key=lambda case: case.name)


def _parts(model: Model, case: Case, numbers: np.ndarray | None) -> Panel:
    """Numbered within the category, whose few parts then get the most distinct colours."""
    assert numbers is not None
    own = model.card.vocabulary.categories.get(str(case.category), range(len(model.classes)))
    return Panel(case.points, label_colours(np.where(np.isin(numbers, own), np.searchsorted(own, numbers), -1)))


def draw_networks(path: Path, models: dict[str, Model], dataset: Dataset) -> None:
    examples = [(model, _examples(model, dataset)) for model in models.values()]
    rows = [[_parts(model, case, case.predicted) for case in cases] for model, cases in examples]
    model, cases = examples[0]
    truths = [_parts(model, case, case.truth) for case in cases]
    draw_clouds(path, [*rows, truths], [*models, "Truth"], [case.category or "" for case in cases])


def draw_errors(path: Path, model: Model, dataset: Dataset) -> None:
    cases = _examples(model, dataset)
    rows = [
        [_parts(model, case, case.truth) for case in cases],
        [_parts(model, case, case.predicted) for case in cases],
        [Panel(case.points, error_colours(np.asarray(case.truth), case.predicted)) for case in cases],
    ]
    draw_clouds(path, rows, ["Truth", "Prediction", "Errors"], [case.category or "" for case in cases])


def draw_sparsity(path: Path, lines: list[Line], points: list[int]) -> None:
    curves = {
        line.name: ([100 * x.mean for x in line.cells.values()], [100 * (x.spread or 0) for x in line.cells.values()])
        for line in lines
    }
    draw_curves(path, points, curves, "Points", "Accuracy, %")
