"""The report on whole scans. They are read by the code that `train` runs."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointweave.config import Recipe
from pointweave.data.dataset import Dataset
from pointweave.errors import PointweaveError
from pointweave.inspection.findings import Findings, cases, noting_warnings, problem
from pointweave.sampling.scenes.frames import bounds_in_metres
from pointweave.training.scenes.dividing import task_of
from pointweave.training.scenes.survey import SceneSurvey, TrainingTile, survey

_RARE = 1000  # Points.


def inspect_scenes(
    root: Path, dataset: Dataset, label: str | None, problems: list[Findings], progress: bool
) -> Findings:
    splits = {entry.name: entry.split for entry in dataset.entries}
    everything = replace(dataset, entries=[replace(entry, split=None) for entry in dataset.entries])
    with ExitStack() as stack, noting_warnings(problems):
        found = survey(Recipe.of(label=label), everything, None, None, stack, progress)
    problems += cases("unreadable", "Some files cannot be read. Mend them, or give --skip-bad.", found.problems)
    learnt = [one for one in found.samples if splits[one.entry.name] != "test"]
    classes: dict[str, Findings] = {}
    try:
        task = task_of(found._replace(samples=learnt))
        targets = task.targets(found.book.labels, root)
        sizes = Counter[int]()
        for _, code, count in (row for one in learnt for row in one.counts.tolist()):
            sizes[int(targets[code])] += count
        total = sum(sizes[number] for number in range(task.size))
        for number, (own, name) in enumerate(zip(task.vocabulary.labels, task.vocabulary.names, strict=True)):
            classes[name] = {"label": own, "points": sizes[number], "share": sizes[number] / total}
    except PointweaveError as error:
        problems.append(problem("cannot_train", f"train would stop: {error}"))
    rare = (f"{name}: {own['points']:,} points" for name, own in classes.items() if own["points"] < _RARE)
    advice = "Some classes have few points, and may be missed. Label more, or merge or drop them in labels.json."
    return {
        "kind": "scenes",
        "path": str(root),
        "task": "scene",
        "files": len(dataset.entries),
        "grid": found.settings.grid,
        "features": list(found.settings.features),
        "unclassified": found.recipe.unclassified,
        "tiles": {
            dataset.relative_name(one.entry): _of_tile(found, one) | {"split": splits[one.entry.name]}
            for one in found.samples
        },
        "classes": classes,
        "problems": problems + cases("rare_classes", advice, rare),
    }


def _of_tile(found: SceneSurvey, one: TrainingTile) -> Findings:
    scan = one.tile.scan
    keys, codes, counts = one.counts.T
    is_labelled = np.array([*(label is not None for label in found.book.labels), False])[codes]
    extent = np.ptp(bounds_in_metres(scan, found.settings), axis=0)
    area = min(len(set(keys)) * found.plots.side**2, float(extent[0] * extent[1]) or np.inf)
    return {
        "points": scan.count,
        "extent": extent.tolist(),
        "density": scan.count / (area or 1),
        "unit": scan.axes.unit,
        "labelled": float(counts[is_labelled].sum() / max(counts.sum(), 1)),
    }
