"""Scores, as fractions. Each cloud is tallied alone, so no score depends on the batch."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pointweave.config import MAX_CLASSES, Scores

_BINS = 15  # Of confidence, for the calibration error.


class Tally(NamedTuple):
    """How one cloud was answered."""

    category: str | None
    pairs: dict[tuple[int, int], int]  # The points, or the one cloud, with each true and predicted class.
    overconfidence: np.ndarray  # For each bin, the sum of confidences less the number of right answers.


def tally(truth: Tensor, predicted: Tensor, confidence: Tensor, category: str | None = None) -> Tally:
    """Compare class numbers, of any one shape. A truth of -1 is not counted."""
    known = truth.numpy() >= 0
    true, said, sure = (values.numpy()[known] for values in (truth, predicted, confidence))
    codes, counts = np.unique(true * MAX_CLASSES + said, return_counts=True)
    pairs = {divmod(code, MAX_CLASSES): count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}
    bins = (sure * _BINS).astype(int).clip(0, _BINS - 1)
    return Tally(category, pairs, np.bincount(bins, sure - (true == said), _BINS))


def _class_counts(pairs: dict[tuple[int, int], int]) -> dict[int, list[int]]:
    """For each class that occurs: how many are predicted rightly, how many are in truth, how many are predicted."""
    counts: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
    for (true, said), count in pairs.items():
        counts[true][0] += count * (true == said)
        counts[true][1] += count
        counts[said][2] += count
    return dict(sorted(counts.items()))


def _iou(right: int, true: int, predicted: int) -> float:
    return right / (true + predicted - right) if true + predicted else 1.0


def _common_scores(tallies: list[Tally], names: Sequence[str]) -> tuple[Scores, dict[int, list[int]]]:
    pairs = Counter[tuple[int, int]]()
    for one in tallies:
        pairs.update(one.pairs)
    confusion: dict[str, dict[str, int]] = {}
    for (true, said), count in sorted(pairs.items()):
        if true < len(names):
            confusion.setdefault(names[true], {})[names[said]] = count
    counts, total = _class_counts(pairs), pairs.total() or 1
    return {
        "count": len(tallies),
        "accuracy": sum(right for right, _, _ in counts.values()) / total,
        "calibration_error": float(np.abs(sum(one.overconfidence for one in tallies)).sum()) / total,
        "confusion": confusion,
    }, counts


def classification_scores(tallies: list[Tally], names: Sequence[str]) -> Scores:
    scores, counts = _common_scores(tallies, names)
    recall = {names[number]: right / true for number, (right, true, _) in counts.items() if true}
    return scores | {"mean_class_accuracy": fmean(recall.values()), "class_accuracy": recall}


def shape_iou(shape: Tally, classes: int, parts: dict[str, tuple[int, ...]]) -> float:
    """The mean over its category's parts, where one absent from truth and prediction scores 1.

    A true part that the category was not known to have counts too, and scores 0.
    """
    known, counts = range(classes) if shape.category is None else parts[shape.category], _class_counts(shape.pairs)
    return fmean(_iou(*counts.get(part, (0, 0, 0))) for part in {*known, *counts})


def segmentation_scores(tallies: list[Tally], names: Sequence[str], parts: dict[str, tuple[int, ...]]) -> Scores:
    shapes = defaultdict(list)
    for one in tallies:
        shapes[one.category].append(shape_iou(one, len(names), parts))
    scores, counts = _common_scores(tallies, names)
    return scores | {
        "instance_miou": fmean(score for own in shapes.values() for score in own),
        "class_miou": fmean(map(fmean, shapes.values())),
        "category_miou": {category: fmean(own) for category, own in shapes.items() if category is not None},
        "part_iou": {names[part]: _iou(*own) for part, own in counts.items() if part < len(names)},
    }
