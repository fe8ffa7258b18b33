"""Filling in what a recipe leaves open, once the data is known."""

from collections import Counter
from statistics import median

import torch

from pointweave.config import ModelCard, Preprocessing, Recipe, Resolved
from pointweave.config.terms import LAS_NOISE, LAS_UNCLASSIFIED
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.data.dataset import Dataset
from pointweave.data.samples import Sample
from pointweave.errors import PointweaveError
from pointweave.inference.devices import training_precision
from pointweave.models.checkpoint import Checkpoint
from pointweave.models.registry import module_of
from pointweave.tasks import ObjectTask
from pointweave.training.objects.survey import Survey

_FEWEST_EPOCHS, _MOST_EPOCHS = 30, 200
_SAME_SCALE = 4  # A fine-tuned model keeps its scale of size or intensity, if the data's is within this factor.


def resolve(
    found: Survey, task: ObjectTask, training: list[Sample], start: Checkpoint | None, device: torch.device
) -> tuple[Resolved, ModelCard]:
    """What the steps go by, and the card of the model that they will make."""
    recipe = _filled(found.recipe, task, len(training), start, device)
    card = ModelCard.of(
        network=recipe.model,
        module=module_of(str(recipe.model)),
        options=recipe.network_options,
        task=task.name,
        vocabulary=task.vocabulary,
        preprocessing=_preprocessing(recipe, found, task, training, start),
        label=recipe.label,
        first_rows=recipe.first_rows,
        terms=_terms(found.dataset, start),
        recipe=recipe.model_dump(),
    )
    return Resolved.of(**recipe.model_dump(include=set(Resolved.model_fields))), card


def _filled(asked: Recipe, task: ObjectTask, clouds: int, start: Checkpoint | None, device: torch.device) -> Recipe:
    if task.per_point and asked.mix:
        raise PointweaveError(f"--mix is not for {task.name}")
    if task.per_point and asked.even:
        raise PointweaveError(f"--even is not for {task.name}")
    if asked.estimate_normals and "normals" in asked.features:
        raise PointweaveError("give --estimate-normals or --features normals, not both")
    usual = task.defaults
    epochs = min(max(usual.draws / clouds, _FEWEST_EPOCHS), _MOST_EPOCHS)
    wants_normals = usual.estimate_normals
    if start:
        epochs *= usual.fine_tuning
        wants_normals = start.card.preprocessing.has_normals or (wants_normals and start.card.task != task.name)
    return asked.filled(
        task=task.name,
        epochs=max(round(epochs), 1),
        batch_size=usual.batch_size,
        dropout=usual.dropout,
        # A trained network knows one density, and a compiled one has to be compiled again for each.
        growth=1 if start or asked.compile else usual.growth,
        estimate_normals=wants_normals and "normals" not in asked.features,
        align=asked.rotation == "any",
        even=(start.card.preprocessing.even if start else asked.scanned) and not task.per_point,
        height=False,
        stretch=1.05 if asked.keep_scale else 1.25,
        precision=training_precision(device),
    )


def _terms(dataset: Dataset, start: Checkpoint | None) -> str:
    inherited = start.card.terms if start else ""
    own = BENCHMARKS[dataset.benchmark].notice if dataset.benchmark else ""
    return inherited if own in inherited else f"{inherited} {own}".strip()


def _kept_near(scale: float, former: float | None) -> float:
    return former if former and 1 / _SAME_SCALE < scale / former < _SAME_SCALE else scale


def _preprocessing(
    recipe: Recipe, found: Survey, task: ObjectTask, training: list[Sample], start: Checkpoint | None
) -> Preprocessing:
    settings = found.store.settings
    former = start.card.preprocessing if start else settings
    own = [id_ for id_ in (LAS_UNCLASSIFIED, *LAS_NOISE) if id_ in (*settings.las_classes, *task.vocabulary.labels)]
    settings = settings.changed(**recipe.model_dump(include={"height", "estimate_normals", "align", "even"}))
    settings = settings.changed(las_classes=own)
    if recipe.keep_scale:
        units = Counter(sample.unit for sample in training)
        # Among files that declare a unit, those that do not are in metres.
        settings = settings.changed(unit=units.most_common(1)[0][0] or (1.0 if len(units) > 1 else None))
        radius = median(sample.radius * settings.units_in(sample.unit) for sample in training)
        settings = settings.changed(radius=_kept_near(radius, former.radius))
    if "intensity" in recipe.features:
        levels = [sample.intensity[0] for sample in found.samples]
        peak = max(sample.intensity[1] for sample in training) or 1.0
        peak = _kept_near(peak, former.intensity if start and "intensity" in former.features else None)
        settings = settings.changed(intensity=peak, intensity_levels=(min(levels), max(levels)))
    return settings
