"""From what was asked and what the data holds to every decision of a run."""

from collections import Counter
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
import torch

from pointweave.checkpoint import Checkpoint, build_network, checksum_of
from pointweave.config import LAS_NOISE, LAS_UNCLASSIFIED, ModelCard, Preprocessing, Recipe
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.data.dataset import Dataset
from pointweave.data.fingerprints import WIDTH
from pointweave.data.relatives import find_relatives
from pointweave.data.samples import Sample
from pointweave.data.splits import among, hold_out, split, without_copies
from pointweave.devices import training_precision
from pointweave.errors import PointweaveError
from pointweave.models import Network, transfer
from pointweave.tasks import TASKS, Task, infer_task
from pointweave.training.schedule import points_at
from pointweave.training.survey import Survey

_FEWEST_EPOCHS, _MOST_EPOCHS = 30, 200
_FINE_TUNING_SHARE = 0.25  # Of the epochs that a new classifier would get.
_MOST_VALIDATIONS = 30  # On a small set with many epochs, more would cost time and only add chances for luck.
_SAME_SCALE = (
    4  # A fine-tuned model keeps its scale for sizes and intensities, if the new data's is within this factor.
)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # With nothing left open.
    card: ModelCard
    task: Task
    training: list[Sample]
    validation: list[Sample]
    start: Checkpoint | None  # The model to fine-tune.
    device: torch.device
    processes: int
    epochs: int
    steps_per_epoch: int
    seeds: tuple[int, ...]  # Of the batches.

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def radius_of(self, sample: Sample) -> float:
        return sample.radius * self.card.preprocessing.units_in(sample.unit)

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

    def first_network(self) -> Network:
        network = build_network(self.card)
        if start := self.start:
            known, wanted = (card.preprocessing.network_channels for card in (start.card, self.card))
            if (start.card.task, start.card.vocabulary, known) == (self.card.task, self.card.vocabulary, wanted):
                network.load_state_dict(start.network.state_dict())
            else:
                transfer(start.network, network, [known.index(name) if name in known else None for name in wanted])
        return network.to(self.device)


def learnt_by(start: Checkpoint | None) -> np.ndarray:
    return start.trained_on if start else np.empty((0, WIDTH), np.float32)


def divide(
    found: Survey, start: Checkpoint | None = None, held_out: list[str] | None = None
) -> tuple[Task, list[Sample], list[Sample]]:
    """The task, and the training and validation samples. A run that is resumed has `held_out` those names already."""
    asked, dataset, samples = found.recipe, found.dataset, found.samples
    kind = TASKS[asked.task] if asked.task else infer_task(samples)
    task = kind(kind.survey(samples, dataset), dataset.scores_absent_parts)
    if held_out is None:
        held = without_copies(_choose_validation(found, start), samples, learnt_by(start), asked)
    else:
        names = set(held_out)
        held = {sample for sample in samples if dataset.relative_name(sample.entry) in names}
    training, validation = split(samples, held, asked.validation)
    if len(training) < 2:
        raise PointweaveError(f"training needs two or more clouds, and the data has {len(training)}")
    if untrained := {sample.entry.group for sample in validation} - {sample.entry.group for sample in training}:
        raise PointweaveError(f"{min(map(str, untrained))!r} has validation files but no training files")
    return task, training, validation


def _choose_validation(found: Survey, start: Checkpoint | None) -> set[Sample]:
    asked, samples = found.recipe, found.samples
    if not asked.validation:
        return set()
    if given := {sample for sample in samples if sample.entry.split == "val"}:
        return given
    prints = (start.trained_on, start.validated_on) if start else ()
    learnt_and_kept = (among(samples, known, sized=asked.keep_scale) for known in prints)
    relatives = find_relatives(samples, found.store, found.dataset, asked.group_by)
    held = hold_out(relatives, asked.validation, asked.seed, *learnt_and_kept)
    if asked.group_by and not held:
        raise PointweaveError(
            f"--group-by {asked.group_by} leaves no group that is under half of its class to hold out"
        )
    return held


def _terms(dataset: Dataset, start: Checkpoint | None) -> str:
    inherited, own = (
        start.card.terms if start else "",
        BENCHMARKS[dataset.benchmark].notice if dataset.benchmark else "",
    )
    return inherited if own in inherited else f"{inherited} {own}".strip()


def _settle(asked: Recipe, task: Task, start: Checkpoint | None, device: torch.device) -> Recipe:
    """Fill in what was left open, but for the epochs."""
    usual = task.defaults
    wants_normals = usual.estimate_normals
    if start:
        wants_normals = start.card.preprocessing.has_normals or (wants_normals and start.card.task != task.name)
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


def _kept_near(scale: float, former: float | None) -> float:
    return former if former and 1 / _SAME_SCALE < scale / former < _SAME_SCALE else scale


def _preprocessing(
    recipe: Recipe, found: Survey, task: Task, training: list[Sample], start: Checkpoint | None
) -> Preprocessing:
    settings, former = found.store.settings, start.card.preprocessing if start else found.store.settings
    own = [id_ for id_ in (LAS_UNCLASSIFIED, *LAS_NOISE) if id_ in (*settings.las_classes, *task.vocabulary.labels)]
    settings = settings.changed(
        height=recipe.height, estimate_normals=recipe.estimate_normals, align=recipe.align, las_classes=own
    )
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


def make_plan(
    found: Survey, start: Checkpoint | None, held_out: list[str] | None, device: torch.device, processes: int
) -> Plan:
    asked, dataset = found.recipe, found.dataset
    task, training, validation = divide(found, start, held_out)
    if asked.mix and task.per_point:
        raise PointweaveError(f"--mix is not for {task.name}")
    if asked.estimate_normals and "normals" in asked.features:
        raise PointweaveError("give --estimate-normals or --features normals, not both")
    if len(training) < 2 * processes:
        raise PointweaveError(f"{processes} processes need two clouds each, and there are {len(training)} to train on")
    recipe = _settle(asked, task, start, device)
    card = ModelCard.of(
        network=recipe.model,
        options=recipe.network_options,
        task=task.name,
        vocabulary=task.vocabulary,
        preprocessing=_preprocessing(recipe, found, task, training, start),
        label=recipe.label,
        first_rows=recipe.first_rows,
        terms=_terms(dataset, start),
        recipe={},
    )
    # Batches are equal to within one cloud, so no process gets a lone cloud, which batch norm cannot use.
    steps = min(-(-len(training) // (recipe.batch_size or 1)), len(training) // (2 * processes))
    epochs = asked.epochs or _default_epochs(recipe, task, len(training))
    # With the seed alone, a model that is trained further on its own files would be shown the same batches again.
    seeds = recipe.seed, *([int(checksum_of(start.network.state_dict())[:8], 16)] if start else [])
    return Plan(recipe, card, task, training, validation, start, device, processes, epochs, steps, seeds).lasting(
        epochs
    )
