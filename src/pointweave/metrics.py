"""Scores, as fractions. Each cloud is tallied alone, so no score depends on the batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from pointweave.config import Scores


class Tally(NamedTuple):
    """For one cloud and each class that occurs in it: the points predicted rightly, those in truth, those predicted."""

    category: str | None
    counts: dict[int, tuple[int, int, int]]


def tally(truth: Tensor, predicted: Tensor, category: str | None = None) -> Tally:
    """Compare class numbers, of any one shape. A truth of -1 is not counted."""
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    classes = torch.cat([truth, predicted]).unique()
    size = int(classes[-1]) + 1 if len(classes) else 0
    columns = [values.bincount(minlength=size)[classes] for values in (truth[truth == predicted], truth, predicted)]
    rows = zip(classes.tolist(), torch.stack(columns, 1).tolist(), strict=True)
    return Tally(category, {number: tuple(row) for number, row in rows})


def _totals(tallies: Iterable[Tally]) -> dict[int, list[int]]:
    totals: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
    for one in tallies:
        for number, counts in one.counts.items():
            totals[number] = [a + b for a, b in zip(totals[number], counts, strict=True)]
    return dict(sorted(totals.items()))


def _accuracy(totals: dict[int, list[int]]) -> float:
    return sum(right for right, _, _ in totals.values()) / sum(true for _, true, _ in totals.values())


def _iou(right: int, true: int, predicted: int) -> float:
    return right / (true + predicted - right) if true + predicted else 1.0


def classification_scores(tallies: list[Tally], names: Sequence[str]) -> Scores:
    totals = _totals(tallies)
    recall = {names[number]: right / true for number, (right, true, _) in totals.items() if true}
    return {
        "count": len(tallies),
        "accuracy": _accuracy(totals),
        "mean_class_accuracy": fmean(recall.values()),
        "class_accuracy": recall,
    }


def segmentation_scores(tallies: list[Tally], names: Sequence[str], parts: dict[str, tuple[int, ...]]) -> Scores:
    """A shape's IoU is the mean over its category's parts, where one absent from truth and prediction scores 1.

    A true part that the category was not known to have counts too, and scores 0.
    """
    shapes = defaultdict(list)
    for category, counts in tallies:
        known = range(len(names)) if category is None else parts[category]
        shapes[category].append(fmean(_iou(*counts.get(part, (0, 0, 0))) for part in {*known, *counts}))
    totals = _totals(tallies)
    return {
        "count": len(tallies),
        "accuracy": _accuracy(totals),
        "instance_miou": fmean(score for scores in shapes.values() for score in scores),
        "class_miou": fmean(map(fmean, shapes.values())),
        "category_miou": {category: fmean(scores) for category, scores in shapes.items() if category is not None},
        "part_iou": {names[part]: _iou(*counts) for part, counts in totals.items() if part < len(names)},
    }
