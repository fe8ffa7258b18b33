"""Cross-validating several networks or recipes on the same folds."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

from pointweave.comparison.fold_runs import FoldRun, run_fold
from pointweave.comparison.folds import area_folds, deal_folds, with_fold_as_test
from pointweave.comparison.significance import chance_of_lead
from pointweave.config import Recipe
from pointweave.config.named import read_recipe
from pointweave.config.terms import Scores
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import Data, Dataset, open_dataset
from pointweave.data.relatives import find_relatives
from pointweave.errors import PointweaveError
from pointweave.inference.inputs import PathLike
from pointweave.tasks import Task
from pointweave.terminal import say
from pointweave.training.inheriting import settle_network
from pointweave.training.objects.dividing import task_of as object_task
from pointweave.training.planning import survey
from pointweave.training.scenes.dividing import task_of as scene_task
from pointweave.training.scenes.survey import SceneSurvey

_MOST_FOLDS = 100
_CHANCE = 0.05  # Of calling any difference real that is not, over all pairs together.


def compare(
    data: Data,
    *,
    models: str | Sequence[str] = (),
    recipes: str | Sequence[PathLike] = (),
    folds: int = 5,
    per_class: int | None = None,
    out: PathLike | None = None,
    recipe: PathLike | None = None,
    device: str | None = None,
    devices: int = 1,
    skip_bad: bool = False,
    progress: bool = True,
    **settings: Any,
) -> list[Scores]:
    """Each network's or recipe's scores over all clouds outside the test split, in the order given.

    Every cloud, or area of a scene, is scored once, by a model that has not learnt it.
    `per_class` trains on only so many clouds of each class.
    `settings` are `train`'s. The runs go in `out`, and the same call goes on with them.
    """
    if not 2 <= folds <= _MOST_FOLDS or (per_class is not None and per_class < 1):
        raise PointweaveError(f"--folds must be from 2 to {_MOST_FOLDS}, and --per-class 1 or more")
    candidates = _candidates(_listed(models), _listed(recipes), recipe, settings)
    dataset = open_dataset(data, progress=progress)
    task, datasets = _folds(next(iter(candidates.values())), dataset, folds, per_class, skip_bad, progress)
    folder = Path("runs", f"compare-{dataset.name}") if out is None else Path(out)
    runs: dict[str, list[FoldRun]] = {name: [] for name in candidates}
    for number, fold in enumerate(datasets):
        for name, own in candidates.items():
            if progress:
                say(f"Fold {number + 1} of {folds}: {name}")
            place = folder / _folder_name(name) / f"fold-{number + 1}"
            runs[name].append(run_fold(fold, own.changed(task=task.name), place, device=device, devices=devices))
    return _summaries(runs, task)


def _listed(names: str | Sequence[PathLike]) -> list[str]:
    return (
        [name.strip() for name in names.split(",")] if isinstance(names, str) else [os.fspath(name) for name in names]
    )


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name).lstrip(".")


def _candidates(
    models: list[str], recipes: list[str], recipe: PathLike | None, settings: dict[str, Any]
) -> dict[str, Recipe]:
    if bool(models) == bool(recipes) or (models and "model" in settings) or (recipes and recipe):
        raise PointweaveError("say what to compare in one way: --models a,b or --recipes a,b")
    if len({_folder_name(name).casefold() for name in models + recipes}) < len(models + recipes):
        raise PointweaveError(f"a name comes twice in {','.join(models + recipes)}")
    candidates = {name: read_recipe(recipe, model=name, **settings) for name in models}
    candidates |= {name: read_recipe(name, **settings) for name in recipes}
    for own in candidates.values():
        settle_network(own)  # So that a mistake in the last shows before the first has trained.
    return candidates


def _folds(
    asked: Recipe, dataset: Dataset, count: int, per_class: int | None, skip_bad: bool, progress: bool
) -> tuple[Task, list[Dataset]]:
    """The task, and the data with each fold in turn as its test split."""
    asked, start = settle_network(asked)
    with ExitStack() as stack:
        found = survey(asked, dataset, start, None, stack, progress)
        report_bad_files(found.problems, skip=skip_bad and bool(found.samples))
        if isinstance(found, SceneSurvey):
            if per_class:
                raise PointweaveError("--per-class is not for scenes")
            return scene_task(found), area_folds(found, count)
        dataset = found.dataset
        dealt = deal_folds(find_relatives(found.samples, found.store, dataset, asked.group_by), count)
        return object_task(found), [with_fold_as_test(dataset, dealt, number, per_class) for number in range(count)]


def _summaries(runs: dict[str, list[FoldRun]], task: Task) -> list[Scores]:
    tallies = {name: [cloud.tally(task) for run in own for cloud in run.clouds] for name, own in runs.items()}
    by_cloud = {name: [task.score([one])[task.headlines[0]] for one in own] for name, own in tallies.items()}
    pairs = len(runs) * (len(runs) - 1) // 2
    leads = [
        (first, second)
        for first, second in permutations(runs, 2)
        if len(by_cloud[first]) == len(by_cloud[second])
        and sum(by_cloud[first]) > sum(by_cloud[second])
        and chance_of_lead(by_cloud[first], by_cloud[second]) < _CHANCE / pairs
    ]
    return [
        {
            "model": name,
            **task.score(tallies[name]),
            "parameters": own[0].parameters,
            "training_seconds": fmean(run.training_seconds for run in own),
            "seconds_per_cloud": sum(run.scoring_seconds for run in own) / len(tallies[name]),
            "better_than": [second for first, second in leads if first == name],
        }
        for name, own in runs.items()
    ]
