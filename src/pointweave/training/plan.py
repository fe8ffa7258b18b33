"""From what was asked and what the data holds to every decision of a run."""

from dataclasses import dataclass
from statistics import median

import torch

from pointweave import ops
from pointweave.config import ModelCard, Preprocessing, Recipe
from pointweave.data.dataset import Dataset
from pointweave.data.samples import Sample
from pointweave.data.splits import split
from pointweave.errors import PointweaveError
from pointweave.io.names import is_placeholder
from pointweave.tasks import TASKS, Task, infer_task
from pointweave.terminal import counted

_FEWEST_EPOCHS, _MOST_EPOCHS = 30, 200


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # With nothing left open.
    card: ModelCard
    task: Task
    training: list[Sample]
    validation: list[Sample]
    device: torch.device
    epochs: int
    steps_per_epoch: int


def reading_settings(recipe: Recipe) -> Preprocessing:
    """Enough to draw pools before the task is known: every task's default point count has the same pool."""
    return Preprocessing(points=recipe.points or 1, up=recipe.up, features=recipe.features)


def survey(asked: Recipe, samples: list[Sample], dataset: Dataset) -> tuple[Task, list[Sample], list[Sample]]:
    """The task, and the training and validation samples."""
    kind = TASKS[asked.task] if asked.task else infer_task(samples)
    task = kind(kind.survey(samples, dataset))
    training, validation = split(samples, asked.validation, asked.seed, sized=asked.keep_scale)
    if len(training) < 2:
        raise PointweaveError(f"training needs two or more clouds, and the data has {len(training)}")
    if untrained := {sample.entry.group for sample in validation} - {sample.entry.group for sample in training}:
        raise PointweaveError(f"{min(map(str, untrained))!r} has validation files but no training files")
    return task, training, validation


def make_plan(asked: Recipe, samples: list[Sample], dataset: Dataset, device: torch.device) -> Plan:
    task, training, validation = survey(asked, samples, dataset)
    kind = type(task)
    epochs = asked.epochs or min(max(round(kind.default_draws / len(training)), _FEWEST_EPOCHS), _MOST_EPOCHS)
    batch_size = asked.batch_size or kind.default_batch
    recipe = asked.changed(
        task=kind.name,
        epochs=epochs,
        points=asked.points or kind.default_points,
        batch_size=batch_size,
        precision=asked.precision or ("bf16" if ops.has_native_bf16(device) else "fp32"),
        stretch=asked.stretch or (1.05 if asked.keep_scale else 1.25),
    )
    preprocessing = reading_settings(recipe).changed(
        radius=median(sample.radius for sample in training) if recipe.keep_scale else None,
        intensity=max(sample.intensity for sample in training) or 1.0,
    )
    card = ModelCard(
        network=recipe.model,
        task=kind.name,
        vocabulary=task.vocabulary,
        preprocessing=preprocessing,
        label=recipe.label,
        recipe=recipe.model_dump(),
    )
    # Batches are equal to within one cloud, so none is a lone cloud, which batch norm cannot use.
    steps = min(-(-len(training) // batch_size), len(training) // 2)
    return Plan(recipe, card, task, training, validation, device, epochs, steps)


def describe(plan: Plan) -> str:
    recipe, task = plan.recipe, plan.task
    categories = f" in {len(task.categories)} categories" if task.categories else ""
    # An unnamed column is never taken for labels unasked, so say how to ask.
    first = plan.training[0]
    unnamed = [] if first.labels else [name for name in first.fields if is_placeholder(name)]
    hint = f"If {unnamed[-1]} labels the points, give --label {unnamed[-1]} to learn parts.\n" if unnamed else ""
    choice = f"{len(plan.validation):,} to choose the checkpoint" if plan.validation else "none to validate on"
    return (
        f"Task: {task.name}, {counted(task.size, task.noun)}{categories}. "
        f"{counted(len(plan.training), 'cloud')} to train on, {choice}.\n{hint}"
        f"Training {recipe.model} on {plan.device} in {recipe.precision}: "
        f"{counted(plan.epochs, 'epoch')} at {recipe.points} points, {recipe.up.upper()} up."
    )
