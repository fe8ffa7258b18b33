"""The classes that a run's scenes teach, and the areas that validate it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pointweave.config import Vocabulary
from pointweave.config.asprs import ASPRS_NAMES
from pointweave.data.scenes.areas import hold_out
from pointweave.data.scenes.squares import Fold, Squares
from pointweave.data.vocabulary import check_one_kind, spellings, unique_names
from pointweave.errors import PointweaveError
from pointweave.tasks.scenes import Scenes
from pointweave.training.scenes.survey import SceneSurvey, TrainingTile

_MARGIN_CELLS = 4  # Around what is held out, labels are not learnt either.
_MOST_AREAS = 48
_ENOUGH_AREAS = 40  # With fewer of two plots by two, single plots are held out.


class Area(NamedTuple):
    """What one tile has of a square that is held out."""

    tile: TrainingTile
    key: int


@dataclass(frozen=True)
class Division:
    squares: Squares
    held: np.ndarray  # The keys of the squares that are kept from the training files.
    fold: Fold | None
    margin: float  # In metres.

    def is_kept_back(self, metres: np.ndarray) -> np.ndarray:
        is_held = self.squares.near(metres, self.margin, partial(np.isin, test_elements=self.held))
        return is_held | self.is_for_testing(metres)

    def is_for_testing(self, metres: np.ndarray) -> np.ndarray:
        if self.fold is None:
            return np.zeros(len(metres), bool)
        return self.fold.squares.near(metres, self.margin, self.fold.holds)


def task_of(found: SceneSurvey) -> Scenes:
    book, settings = found.book, found.settings
    by_file = [
        [label for code in np.unique(one.counts[:, 1]) if code >= 0 and (label := book.labels[code]) is not None]
        for one in found.samples
    ]
    check_one_kind({one.entry.name: own for one, own in zip(found.samples, by_file, strict=True)})
    present = set(spellings(by_file).values())
    choices = {choice for label in present for choice in settings.either.get(label, ())}  # type: ignore[arg-type]
    if len(labels := sorted(present.difference(settings.either) | choices)) < 2:
        have = f"only the label {labels[0]!r}" if labels else "no labels"
        remedy = "--label names the field that has them"
        if found.recipe.unclassified == "unlabelled":
            remedy = "--unclassified other learns class 1 too"
        raise PointweaveError(f"{found.dataset.root}: its points have {have}, and training needs two or more; {remedy}")
    stock = ASPRS_NAMES if all(one.has_las_classes for one in found.samples) else {}
    names = unique_names(labels, stock | found.dataset.label_ids.names)
    return Scenes(Vocabulary(labels=tuple(labels), names=names), settings.either)


def labelled_plots(found: SceneSurvey, tile: TrainingTile, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of its counts that are of a label, and the middles of their plots."""
    counts = tile.counts[targets[tile.counts[:, 1]] >= 0]
    return counts, found.plots.corners(counts[:, 0]) + found.plots.side / 2


def divide(
    found: SceneSurvey, targets: np.ndarray, held_out: list[str] | None
) -> tuple[Division, list[TrainingTile], list[Area]]:
    """The training tiles and the validation areas. A run that is resumed has `held_out` those squares already."""
    asked, fold = found.recipe, found.dataset.fold
    given = [one for one in found.samples if one.entry.split == "val" and asked.validation and not fold]
    training = [one for one in found.samples if one.entry not in {other.entry for other in given}]
    sources = given or training
    parts = [labelled_plots(found, one, targets) for one in sources]
    counts, middles = map(np.concatenate, zip(*parts, strict=True))
    if fold:
        is_free = ~fold.holds(fold.squares.keys(middles))
        counts, middles = counts[is_free], middles[is_free]
    squares = Squares(2 * found.plots.side)
    if len(set(squares.keys(middles))) < _ENOUGH_AREAS:
        squares = found.plots
    keys, places = np.unique(squares.keys(middles), return_inverse=True)
    if held_out is not None:
        held = np.array(held_out, np.int64)
    elif given and len(keys) <= _MOST_AREAS:
        held = keys
    elif asked.validation and len(keys) > 2:
        table = np.zeros((len(keys), targets.max() + 1))
        np.add.at(table, (places, targets[counts[:, 1]]), counts[:, 2])
        held = np.sort(keys[hold_out(table, 1 if given else asked.validation, _MOST_AREAS, asked.seed)])
    else:
        held = keys[:0]
    areas = [
        Area(one, key)
        for one, (_, own) in zip(sources, parts, strict=True)
        for key in np.intersect1d(squares.keys(own), held).tolist()
    ]
    return (
        Division(squares, held[:0] if given else held, fold, _MARGIN_CELLS * float(found.settings.grid or 0)),
        training,
        areas,
    )
