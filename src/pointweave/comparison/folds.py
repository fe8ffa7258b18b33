"""Dividing data into folds for cross-validation."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pointweave.data.dataset import Dataset
from pointweave.data.folders import Entry
from pointweave.data.relatives import Relatives
from pointweave.data.samples import by_group
from pointweave.data.scenes.squares import Fold, Squares
from pointweave.errors import PointweaveError
from pointweave.training.scenes.survey import SceneSurvey

_SQUARES_PER_FOLD, _WIDEST_PLOTS = 6, 8


def deal_folds(relatives: Relatives, count: int) -> list[list[Entry]]:
    """Folds with much the same share of each class. Relatives stay together, and the result is always the same."""
    families = list({id(family): family for family in relatives.values()}.values())
    if len(families) < count:
        raise PointweaveError(f"{count} folds need as many objects, and the data has {len(families)}")
    for group, number in Counter(group for family in families for group in {one.group for one in family}).items():
        if number < 2:
            raise PointweaveError(f"{group!r} has only one object, which cannot be both learnt and scored")
    families = [families[place] for place in np.random.default_rng(0).permutation(len(families))]
    folds: list[list[Entry]] = [[] for _ in range(count)]
    sizes = [Counter[str | None]() for _ in folds]
    for family in sorted(families, key=len, reverse=True):
        emptiest = min(range(count), key=lambda fold: (sizes[fold][family[0].group], len(folds[fold])))
        folds[emptiest] += [sample.entry for sample in family]
        sizes[emptiest].update(sample.group for sample in family)
    return folds


def with_fold_as_test(dataset: Dataset, folds: list[list[Entry]], number: int, per_class: int | None) -> Dataset:
    """The other folds are for training: all of them, or `per_class` clouds of each class."""
    others = [entry for place, fold in enumerate(folds) if place != number for entry in fold]
    others = [others[place] for place in np.random.default_rng(number).permutation(len(others))]
    learnt = [replace(entry, split="train") for own in by_group(others).values() for entry in own[:per_class]]
    scored = [replace(entry, split="test") for entry in folds[number]]
    return replace(dataset, entries=sorted(learnt + scored, key=lambda entry: entry.name))


def area_folds(found: SceneSurvey, count: int) -> list[Dataset]:
    """Each fold has squares all over the land, as large as leaves it several."""
    plots = np.unique(np.concatenate([one.counts[one.counts[:, 1] >= 0, 0] for one in found.samples]))
    size = int(np.clip((len(plots) / (_SQUARES_PER_FOLD * count)) ** 0.5, 1, _WIDEST_PLOTS))
    squares = Squares(size * found.plots.side)
    keys = squares.keys(found.plots.corners(plots) + found.plots.side / 2)
    folds = [Fold(squares, number, count) for number in range(count)]
    if not all(fold.holds(keys).any() for fold in folds):
        raise PointweaveError(f"the labelled land is too small for {count} folds")
    entries = [one.entry for one in found.samples]
    return [replace(found.dataset, entries=entries, fold=fold) for fold in folds]
