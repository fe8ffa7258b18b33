"""The plan of a run on scenes."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from pointweave import ops
from pointweave.config import ModelCard, Recipe, Resolved
from pointweave.data.folders import Entry
from pointweave.data.scenes.areas import each_block
from pointweave.data.scenes.footprints import NO_FOOTPRINT, Seen, column_side, footprint_of, joined
from pointweave.errors import PointweaveError
from pointweave.inference.devices import training_precision
from pointweave.models.checkpoint import Checkpoint
from pointweave.models.registry import module_of
from pointweave.sampling.scenes.frames import CELL
from pointweave.sampling.scenes.rows import CODE
from pointweave.tasks.scenes import Scenes
from pointweave.terminal import counted, listing
from pointweave.training.plan import Plan, Validated
from pointweave.training.processes import Processes
from pointweave.training.scenes.batches import Crops
from pointweave.training.scenes.dividing import Area, Division, divide, labelled_plots, task_of
from pointweave.training.scenes.survey import SceneSurvey, TrainingTile
from pointweave.training.scenes.validation import validate
from pointweave.training.state import Progress

_WORK, _MOST_EPOCHS, _FINE_TUNING = 36e6, 300, 0.3
_OWN_DEFAULTS = {"label_smoothing": 0.0, "learning_rate": 8e-3, "fixed_norms": 0.3, "thinning": 4.0}
_MEASURED_FILES = 8
_FEWEST_STEPS, _MOST_STEPS = 4, 100  # In an epoch.
_CLASS_1 = {
    "other": "Class 1 is learnt as a class. If it means not yet labelled, give --unclassified unlabelled.",
    "unlabelled": "Class 1 is taken as not yet labelled. To learn it as a class, give --unclassified other.",
}


@dataclass(frozen=True)
class ScenePlan(Plan):
    task: Scenes
    found: SceneSurvey
    targets: np.ndarray  # For each label's code.
    division: Division
    training: list[TrainingTile]
    validation: list[Area]
    centres: np.ndarray  # Rows of a training tile's place, a plot's key, a label's code and its count.
    footprints: tuple[np.ndarray, np.ndarray]
    is_learnt_otherwise: dict[Entry, Seen]  # For each validation tile: by the first model, or from another file.

    @property
    def clouds_per_step(self) -> int:
        return self.recipe.batch_size

    def trial(self, clouds: int) -> Self:
        recipe = self.recipe.model_copy(update={"batch_size": clouds})
        return replace(self, recipe=recipe, validation=self.validation[:4], steps_per_epoch=1)

    def batches(self, rank: int = 0, processes: int = 1) -> Crops:
        return Crops(self, rank, processes)

    def validate(
        self, network: nn.Module, processes: Processes, temperature: float = 1.0, *, draw: bool = False
    ) -> Validated:
        return validate(network, self, processes, temperature, draw)

    def fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        return self.footprints

    def facts(self) -> dict[str, Any]:
        return {
            "files": {self.dataset.relative_name(one.entry): one.checksum for one in self.found.samples},
            "held_out": list(map(str, sorted({area.key for area in self.validation}))),
            "label_ids": self.card.preprocessing.model_dump(include={"las_classes", "aliases", "either"}),
        }

    def describe(self) -> str:
        settings, asked = self.card.preprocessing, self.found.recipe
        areas = len({area.key for area in self.validation})
        choice = f"{counted(areas, 'square')} of {self.division.squares.side:.3g} m to choose the checkpoint"
        inputs = ", ".join(["height above the floor", *settings.columns])
        has_class_1 = any(one.has_las_classes for one in self.found.samples) and asked.unclassified
        lines = [
            f"Task: scene, {counted(self.task.size, 'class')}: {listing(self.task.vocabulary.names, 12)}.",
            f"{counted(int(self.centres[:, 3].sum()), 'labelled point')} in {counted(len(self.training), 'file')} to "
            f"train on, {choice if areas else 'none to validate on'}.",
            *([_CLASS_1[str(asked.unclassified)]] if has_class_1 else []),
            f"The grid is {settings.grid:g} m. Inputs: {inputs}.",
            self.headline(f"{counted(self.recipe.epochs, 'epoch')} of {self.steps_per_epoch} steps"),
        ]
        return "\n".join(lines)


def make_plan(
    found: SceneSurvey, start: Checkpoint | None, saved: Progress | None, device: torch.device, processes: int
) -> ScenePlan:
    task = task_of(found)
    targets = task.targets(found.book.labels, found.dataset.root)
    division, training, validation = divide(found, targets, saved.held_out if saved else None)
    centres = _centres(found, training, targets, division)
    if not len(centres):
        raise PointweaveError(f"{found.dataset.root}: has no labelled points to train on, outside what is held out")
    asked = _filled(found.recipe, device)
    per_step = int(asked.batch_size or 0) * found.settings.points
    steps = int(np.clip(round(centres[:, 3].sum() / per_step), _FEWEST_STEPS, _MOST_STEPS))
    epochs = min(_WORK / (steps * per_step * _work_per_point(training)), _MOST_EPOCHS) * (_FINE_TUNING if start else 1)
    asked = asked.filled(epochs=max(round(epochs), 1))
    card = ModelCard.of(
        network=asked.model,
        module=module_of(str(asked.model)),
        options=asked.network_options,
        task=task.name,
        vocabulary=task.vocabulary,
        preprocessing=found.settings,
        label=asked.label,
        terms=start.card.terms if start else "",
        recipe=asked.model_dump(),
    )
    inherited = start.trained_on if start else NO_FOOTPRINT
    trained, validated = _footprints(found, training, validation, targets, division)
    known = joined([inherited, trained]) if len(division.held) == 0 else inherited
    tiles = {area.tile.entry: area.tile for area in validation}
    return ScenePlan(
        recipe=Resolved.of(**asked.model_dump(include=set(Resolved.model_fields))),
        card=card,
        task=task,
        dataset=found.dataset,
        start=start,
        device=device,
        processes=processes,
        steps_per_epoch=steps,
        found=found,
        targets=targets,
        division=division,
        training=training,
        validation=validation,
        centres=centres,
        footprints=(joined([inherited, trained]), validated),
        is_learnt_otherwise={entry: Seen(known, one.scene.patches, one.tile.frame) for entry, one in tiles.items()},
    )


def _filled(asked: Recipe, device: torch.device) -> Recipe:
    if asked.scanned:
        raise PointweaveError("--scanned is for single objects; a scene is learnt from scans as they are")
    asked = asked.changed(**_OWN_DEFAULTS | asked.given())
    if asked.model == "ctnet" and not asked.init and "branches" not in asked.network_options:
        asked = asked.changed(branches="convolution")  # In equal time, it learns more than the whole CT-block.
    return asked.filled(batch_size=3, dropout=0.0, growth=1, stretch=1.15, precision=training_precision(device))


def _work_per_point(training: list[TrainingTile]) -> float:
    """Sparse points fill more of the coarser cells, where most of the work is."""
    blocks = [rows for tile in training[:_MEASURED_FILES] for rows in islice(each_block(tile.scene.patches), 1)]
    cells = sum(int(ops.group_cells(torch.from_numpy(rows[:, :CODE] // (2 * CELL))).max()) for rows in blocks)
    return 0.25 + cells / max(sum(map(len, blocks)), 1)


def _centres(found: SceneSurvey, training: list[TrainingTile], targets: np.ndarray, division: Division) -> np.ndarray:
    tables = []
    for place, tile in enumerate(training):
        counts, middles = labelled_plots(found, tile, targets)
        counts = counts[~division.is_kept_back(middles)]
        tables.append(np.column_stack([np.full(len(counts), place), counts]))
    return np.concatenate(tables)


def _footprints(
    found: SceneSurvey, training: list[TrainingTile], validation: list[Area], targets: np.ndarray, division: Division
) -> tuple[np.ndarray, np.ndarray]:
    """Of the labels that are learnt, and of those that validate."""
    plots = sum(len(set(labelled_plots(found, tile, targets)[0][:, 0])) for tile in training)
    side = column_side(float(found.settings.grid or 0), plots * found.plots.side**2)
    held = [area.key for area in validation]

    def footprint(tile: TrainingTile, validates: bool) -> np.ndarray:
        def is_used(rows: np.ndarray) -> np.ndarray:
            metres = tile.tile.frame.metres(rows[:, :2])
            is_there = np.isin(division.squares.keys(metres), held) if validates else ~division.is_kept_back(metres)
            return is_there & (targets[rows[:, CODE]] >= 0)

        return footprint_of(tile.scene.patches, tile.tile.frame, side, is_used)

    validating = {area.tile.entry: area.tile for area in validation}.values()
    return joined([footprint(tile, False) for tile in training]), joined([footprint(tile, True) for tile in validating])
