"""A trained model, as users hold it."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch

from pointweave.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from pointweave.config import Scores
from pointweave.data.folders import split_of
from pointweave.data.preprocessing import prepare
from pointweave.devices import choose_device
from pointweave.errors import PointweaveError
from pointweave.evaluation import evaluate
from pointweave.io import Cloud, read
from pointweave.prediction import Job, Predictor
from pointweave.results import Prediction
from pointweave.tasks import TASKS

Source = str | os.PathLike[str] | np.ndarray | torch.Tensor | Cloud


class Model:
    """A network with its classes and preprocessing. `load` and `train` return one. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint, precision: str = "fp32") -> None:
        self._checkpoint, self.card, self.network = checkpoint, checkpoint.card, checkpoint.network
        task = TASKS[self.card.task](self.card.vocabulary)
        self._predictor = Predictor(self.network, task, self.card.preprocessing, precision)
        self.task, self.classes, self.categories = self.card.task, list(self.card.vocabulary.names), task.categories

    def __repr__(self) -> str:
        return f"<Model {self.card.network} for {self.task}, {len(self.classes)} classes>"

    @overload
    def predict(self, source: Source, *, category: str | None = None, up: str | None = None) -> Any: ...
    @overload
    def predict(self, source: Sequence[Source], *, category: str | None = None, up: str | None = None) -> list[Any]: ...
    def predict(self, source: Any, *, category: str | None = None, up: str | None = None) -> Any:
        """Classify or segment a file, an (N, 3) array or a `Cloud`. A list of them gives a list.

        `category` is the object's, for a segmenter trained with categories; by default, the name of the file's folder.
        `up` is the input's up axis, if it differs from the training data's.
        """
        if isinstance(source, str | os.PathLike | np.ndarray | torch.Tensor | Cloud):
            return self.predict([source], category=category, up=up)[0]
        results = []
        for _, result in self.predict_each(source, category=category, up=up):
            if isinstance(result, PointweaveError):
                raise result
            results.append(result)
        return results

    def predict_each(
        self, sources: Iterable[Source], *, category: str | None = None, up: str | None = None
    ) -> Iterator[tuple[Any, Prediction | PointweaveError]]:
        """Each source with its prediction, in order and a few at a time. A bad one comes with its error, when found."""
        predictor, failures = self._for_axis(up), []
        task = predictor.task
        if category is not None:
            task.choose_category(category, None, "the input")

        def jobs() -> Iterator[Job[Any]]:
            for source in sources:
                try:
                    cloud, origin, folder = _open(source)
                    prepared = prepare(cloud, predictor.settings, origin)
                    chosen = task.choose_category(category, folder, origin)
                except PointweaveError as error:
                    failures.append((source, error))
                    continue
                yield Job(prepared.pool, prepared.radius, chosen, (source, prepared, cloud), len(cloud.points))

        for job, probabilities in predictor.run(jobs()):
            yield from failures
            failures.clear()
            source, prepared, cloud = job.subject
            yield source, task.result(probabilities, prepared, cloud, job.category)
        yield from failures

    def evaluate(
        self,
        data: str | os.PathLike[str],
        *,
        category: str | None = None,
        up: str | None = None,
        label: str | int | None = None,
        skip_bad: bool = False,
        progress: bool = True,
    ) -> Scores:
        """Score a data folder's test split, or all of a folder with no splits, less what the model was trained on."""
        label = self.card.label if label is None else label
        predictor = self._for_axis(up)
        return evaluate(
            self._checkpoint,
            predictor,
            Path(data),
            category=category,
            label=label,
            skip_bad=skip_bad,
            progress=progress,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the one file that `load` needs."""
        write_checkpoint(self._checkpoint, Path(path))

    def _for_axis(self, up: str | None) -> Predictor:
        return (
            self._predictor if up is None else replace(self._predictor, settings=self.card.preprocessing.changed(up=up))
        )


def _open(source: Source) -> tuple[Cloud, object, str | None]:
    """The cloud, its name for messages, and the folder that may name its category."""
    if isinstance(source, str | os.PathLike):
        folders = Path(source).absolute().parent.parts[-2:]
        folder = folders[0] if split_of(folders[-1]) else folders[-1]
        return read(Path(source)), source, unicodedata.normalize("NFC", folder)
    if isinstance(source, torch.Tensor):
        source = source.double().numpy(force=True)
    return source if isinstance(source, Cloud) else Cloud.from_array(source), "the array", None


def load(source: str | os.PathLike[str], *, device: str | None = None, precision: str = "fp32") -> Model:
    """Open a run folder or a model file. `precision="bf16"` is faster on processors that have it."""
    checkpoint = read_checkpoint(Path(source))
    checkpoint.network.to(choose_device(device))
    return Model(checkpoint, precision)
