"""From what was asked and what the data holds to every decision of a run."""

from dataclasses import dataclass, replace
from statistics import median

import numpy as np
import torch

from pointweave.checkpoint import Checkpoint
from pointweave.config import ModelCard, Preprocessing, Recipe
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.data.dataset import Dataset
from pointweave.data.fingerprints import WIDTH
from pointweave.data.samples import Sample
from pointweave.data.splits import split
from pointweave.devices import training_precision
from pointweave.errors import PointweaveError
from pointweave.tasks import TASKS, Task, infer_task
from pointweave.training.schedule import points_at

_DEFAULT_POINTS, _PROTOCOL_POINTS = 512, 1024
_FEWEST_EPOCHS, _MOST_EPOCHS = 30, 200
_FINE_TUNING_SHARE = 0.25  # Of the epochs that a new classifier would get.
_MOST_VALIDATIONS = 30  # On a small set with many epochs, more would cost time and only add chances for luck.
_NO_PRINTS = np.empty((0, WIDTH), np.float32)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # With nothing left open.
    card: ModelCard
    task: Task
    training: list[Sample]
    validation: list[Sample]
    start: Checkpoint | None  # The model to fine-tune.
    device: torch.device
    epochs: int
    steps_per_epoch: int

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def points_in(self, epoch: int) -> int:
        return points_at(self.recipe.growth or 1, self.card.preprocessing.points, epoch / self.epochs)

    def validates_after(self, epoch: int) -> bool:
        return (self.epochs - epoch) % -(-self.epochs // _MOST_VALIDATIONS) == 0

    def at(self, epoch: int) -> "Plan":
        """For a model saved after that epoch, which has only learnt clouds as dense as that epoch's."""
        preprocessing = self.card.preprocessing.changed(points=self.points_in(epoch))
        return replace(self, card=self.card.changed(preprocessing=preprocessing))

    def lasting(self, epochs: int) -> "Plan":
        recipe = self.recipe.changed(epochs=epochs)
        return replace(self, recipe=recipe, card=self.card.changed(recipe=recipe.model_dump()), epochs=epochs)


def fit_to(asked: Recipe, dataset: Dataset) -> Recipe:
    """Settle what reading the files depends on."""
    points = asked.points or (_PROTOCOL_POINTS if asked.first_rows else _DEFAULT_POINTS)
    return asked.changed(up=asked.up or dataset.up or "z", points=points)


def reading_settings(recipe: Recipe) -> Preprocessing:
    """Enough to draw pools before the task is known."""
    return Preprocessing(points=recipe.points or 1, up=recipe.up or "z", features=recipe.features)


def survey(
    asked: Recipe, samples: list[Sample], dataset: Dataset, known: np.ndarray = _NO_PRINTS
) -> tuple[Task, list[Sample], list[Sample]]:
    """The task, and the training and validation samples. `known` are fingerprints of what was learnt before."""
    kind = TASKS[asked.task] if asked.task else infer_task(samples)
    task = kind(kind.survey(samples, dataset))
    training, validation = split(samples, asked.validation, asked.seed, sized=asked.keep_scale, known=known)
    if len(training) < 2:
        raise PointweaveError(f"training needs two or more clouds, and the data has {len(training)}")
    if untrained := {sample.entry.group for sample in validation} - {sample.entry.group for sample in training}:
        raise PointweaveError(f"{min(map(str, untrained))!r} has validation files but no training files")
    return task, training, validation


def _terms(dataset: Dataset, start: Checkpoint | None) -> str:
    inherited, own = (
        start.card.terms if start else "",
        BENCHMARKS[dataset.benchmark].notice if dataset.benchmark else "",
    )
    return inherited if own in inherited else f"{inherited} {own}".strip()


def _settle(asked: Recipe, task: Task, start: Checkpoint | None, device: torch.device) -> Recipe:
    """Fill in what was left open, but for the epochs."""
    usual = task.defaults
    wants_normals = usual.estimate_normals or (start is not None and start.card.preprocessing.has_normals)
    return asked.filled(
        task=task.name,
        batch_size=usual.batch_size,
        dropout=usual.dropout,
        # A trained network knows one density, and a compiled one has to be compiled again for each.
        growth=1 if start or asked.compile else usual.growth,
        estimate_normals=wants_normals and "normals" not in asked.features,
        align=asked.rotation == "any",
        height=False,
        stretch=1.05 if asked.keep_scale else 1.25,
        precision=training_precision(device),
    )


def _default_epochs(recipe: Recipe, task: Task, clouds: int) -> int:
    epochs = min(max(task.defaults.draws / clouds, _FEWEST_EPOCHS), _MOST_EPOCHS)
    return max(round(epochs * (_FINE_TUNING_SHARE if recipe.init and not task.per_point else 1)), 1)


def make_plan(
    asked: Recipe,
    samples: list[Sample],
    dataset: Dataset,
    start: Checkpoint | None,
    device: torch.device,
    processes: int,
) -> Plan:
    task, training, validation = survey(asked, samples, dataset, start.trained_on if start else _NO_PRINTS)
    if asked.mix and task.per_point:
        raise PointweaveError(f"--mix is not for {task.name}")
    if asked.estimate_normals and "normals" in asked.features:
        raise PointweaveError("give --estimate-normals or --features normals, not both")
    if len(training) < 2 * processes:
        raise PointweaveError(f"{processes} processes need two clouds each, and there are {len(training)} to train on")
    recipe = _settle(asked, task, start, device)
    preprocessing = reading_settings(recipe).changed(
        radius=median(sample.radius for sample in training) if recipe.keep_scale else None,
        intensity=max(sample.intensity for sample in training) or 1.0,
        height=recipe.height,
        estimate_normals=recipe.estimate_normals,
        align=recipe.align,
    )
    card = ModelCard.of(
        network=recipe.model,
        options=recipe.network_options,
        task=task.name,
        vocabulary=task.vocabulary,
        preprocessing=preprocessing,
        label=recipe.label,
        first_rows=recipe.first_rows,
        terms=_terms(dataset, start),
        recipe={},
    )
    # Batches are equal to within one cloud, so no process gets a lone cloud, which batch norm cannot use.
    steps = min(-(-len(training) // (recipe.batch_size or 1)), len(training) // (2 * processes))
    epochs = asked.epochs or _default_epochs(recipe, task, len(training))
    return Plan(recipe, card, task, training, validation, start, device, epochs, steps).lasting(epochs)
