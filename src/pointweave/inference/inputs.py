"""From what users give a model, a path, an array or a `Cloud`, to its prediction."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from pointweave import ops
from pointweave.data.arrays import as_cloud
from pointweave.data.layout import split_of
from pointweave.errors import PointweaveError
from pointweave.inference.predictor import Predictor, Query, make_case
from pointweave.io import Cloud, read
from pointweave.sampling.preparing import Prepared, prepare
from pointweave.tasks.results import Prediction

PathLike = str | os.PathLike[str]
Source = PathLike | np.ndarray | torch.Tensor | Cloud


@dataclass(frozen=True)
class Input(Query):
    source: Source
    cloud: Cloud
    prepared: Prepared


class _FirstObjects:
    """A program's first few objects do not wait for kernels to compile. One that goes on will repay the wait."""

    def __init__(self) -> None:
        self._left = 4

    def another(self) -> AbstractContextManager[None]:
        self._left -= 1
        return self.sparing()

    def sparing(self) -> AbstractContextManager[None]:
        return ops.sparing_compilation() if self._left >= 0 else nullcontext()


_first_objects = _FirstObjects()


def is_one(source: object) -> bool:
    return isinstance(source, str | os.PathLike | np.ndarray | torch.Tensor | Cloud)


def read_source(source: Source) -> tuple[Cloud, str, str | None]:
    """The cloud, its name for messages, and the folder that may name its category."""
    if isinstance(source, str | os.PathLike):
        return read(Path(source)), os.fspath(source), _category_folder(Path(source))
    return as_cloud(source), "the array", None


def open_input(source: Source, predictor: Predictor, category: str | None) -> Input:
    cloud, name, folder = read_source(source)
    prepared = prepare(cloud, predictor.settings, name)
    chosen = predictor.task.choose_category(category, folder, name)
    placed = predictor.task.sampler.place(prepared, cloud)
    stored = prepared.surface.points[prepared.rows]
    return Input(name, prepared.subset, prepared.radius, chosen, placed, source, cloud, prepared, coordinates=stored)


def _category_folder(path: Path) -> str:
    folders = path.absolute().parent.parts[-2:]
    return unicodedata.normalize("NFC", folders[0] if split_of(folders[-1]) else folders[-1])


def predict_each(
    predictor: Predictor, sources: Iterable[Source], category: str | None
) -> Iterator[tuple[Source, Prediction | PointweaveError]]:
    """Each source with its prediction, in order. A bad one comes with its error, as soon as it is found."""
    failures: list[tuple[Source, PointweaveError]] = []
    if category is not None:
        predictor.task.choose_category(category, None, "the input")

    def inputs() -> Iterator[Input]:
        for source in sources:
            try:
                with _first_objects.another():
                    one = open_input(source, predictor, category)
                yield one
            except PointweaveError as error:
                failures.append((source, error))

    for batch in predictor.batches(inputs()):
        yield from failures
        failures.clear()
        with _first_objects.sparing():
            predictions = list(_predictions(predictor, batch))
        yield from predictions
    yield from failures


def _predictions(predictor: Predictor, batch: list[Input]) -> Iterator[tuple[Source, Prediction]]:
    task = predictor.task
    scores = predictor.strangeness([one.subset for one in batch], torch.tensor([one.radius for one in batch]))
    for place, (one, probabilities) in enumerate(zip(batch, predictor.answer(batch), strict=True)):
        numbers, confidence = task.sampler.most_likely(probabilities, one.subset, one.placed)
        case = replace(make_case(one, probabilities), strangeness=None if scores is None else float(scores[place]))
        yield one.source, task.result(numbers, confidence, probabilities, one.cloud, case)
