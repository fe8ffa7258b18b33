"""One network on one fold: its run, and its answers, which are kept so that a comparison can be resumed."""

import csv
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from pointweave.config import Recipe
from pointweave.config.terms import CURVES_FILE, Label
from pointweave.data.dataset import Dataset
from pointweave.errors import blaming
from pointweave.io.atomic import atomic_path
from pointweave.model.base import Passes
from pointweave.models.flops import count_parameters
from pointweave.tasks import Task
from pointweave.tasks.metrics import Tally
from pointweave.training import train

_ANSWERS = "answers.json"


class CloudAnswers(BaseModel):
    """A tally, by labels and not by class numbers, as each fold's model has its own. None is a label that it lacks."""

    category: str | None
    pairs: list[tuple[Label | None, Label, int]]
    overconfidence: list[float]

    def tally(self, task: Task) -> Tally:
        def number(label: Label | None) -> int:
            return task.size if (found := task.number(label)) is None else found

        pairs = {(number(true), number(answer)): count for true, answer, count in self.pairs}
        return Tally(self.category, pairs, np.array(self.overconfidence))


class FoldRun(BaseModel):
    clouds: list[CloudAnswers]
    parameters: int
    training_seconds: float
    scoring_seconds: float
    data: str  # Changes with any file.


def run_fold(dataset: Dataset, recipe: Recipe, folder: Path, **options: Any) -> FoldRun:
    """`options` are `train`'s. It refuses to go on if the recipe or the training data has changed."""
    model = train(dataset, out=folder, resume=True, progress=False, **options, **recipe.given())
    path = folder / _ANSWERS
    data = dataset.digest()
    with suppress(OSError, ValueError):
        if (known := FoldRun.model_validate_json(path.read_bytes())).data == data:
            return known
    began = time.perf_counter()
    _, scorer = model.scored(dataset, Passes())
    labels = dict(enumerate(model.card.vocabulary.labels))
    clouds = [
        CloudAnswers(
            category=tally.category,
            pairs=[(labels.get(true), labels[answer], count) for (true, answer), count in tally.pairs.items()],
            overconfidence=tally.overconfidence.tolist(),
        )
        for tally in scorer.tallies
    ]
    with blaming(folder), (folder / CURVES_FILE).open() as curves:
        *_, last_epoch = csv.DictReader(curves)
    run = FoldRun(
        clouds=clouds,
        parameters=count_parameters(model.network),
        training_seconds=float(last_epoch["seconds"]),
        scoring_seconds=time.perf_counter() - began,
        data=data,
    )
    with blaming(path), atomic_path(path) as temporary:
        temporary.write_text(run.model_dump_json(), "utf-8")
    return run
