"""Scores, as fractions. Each cloud is tallied alone, so no score depends on the batch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pointweave.config.terms import MAX_CLASSES, Scores
from pointweave.tasks.intervals import effective_count, mean_interval, share_interval

_BINS = 15  # Of confidence, for the calibration error.


class Tally(NamedTuple):
    """How one cloud was answered."""

    category: str | None
    pairs: dict[tuple[int, int], int]  # The points, or the one cloud, with each true and predicted class.
    overconfidence: np.ndarray  # For each bin, the sum of confidences less the number of right answers.


def tally(truth: Tensor, predicted: Tensor, confidence: Tensor, category: str | None = None) -> Tally:
    """Compare class numbers, of any one shape. A truth of -1 is not counted."""
    known = truth.numpy() >= 0
    true, answer, sure = (values.numpy()[known] for values in (truth, predicted, confidence))
    codes, counts = np.unique(true * MAX_CLASSES + answer, return_counts=True)
    pairs = {divmod(code, MAX_CLASSES): count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}
    bins = (sure * _BINS).astype(int).clip(0, _BINS - 1)
    return Tally(category, pairs, np.bincount(bins, sure - (true == answer), _BINS))


def _class_counts(pairs: dict[tuple[int, int], int]) -> dict[int, list[int]]:
    """For each class that occurs: how many are predicted rightly, how many are in truth, how many are predicted."""
    counts: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
    for (true, answer), count in pairs.items():
        counts[true][0] += count * (true == answer)
        counts[true][1] += count
        counts[answer][2] += count
    return dict(sorted(counts.items()))


def _iou(right: int, true: int, predicted: int) -> float:
    return right / (true + predicted - right) if true + predicted else 1.0


def _common_scores(tallies: list[Tally], names: Sequence[str]) -> tuple[Scores, dict[int, list[int]]]:
    pairs = Counter[tuple[int, int]]()
    for one in tallies:
        pairs.update(one.pairs)
    confusion: dict[str, dict[str, int]] = {}
    for (true, answer), count in sorted(pairs.items()):
        if true < len(names):
            confusion.setdefault(names[true], {})[names[answer]] = count
    counts = _class_counts(pairs)
    total = pairs.total() or 1
    return {
        "count": len(tallies),
        "accuracy": sum(right for right, _, _ in counts.values()) / total,
        "calibration_error": float(np.abs(sum(one.overconfidence for one in tallies)).sum()) / total,
        "confusion": confusion,
    }, counts


def classification_scores(tallies: list[Tally], names: Sequence[str]) -> Scores:
    scores, counts = _common_scores(tallies, names)
    recall = {names[number]: right / true for number, (right, true, _) in counts.items() if true}
    mean = fmean(recall.values())
    sizes = [true for _, true, _ in counts.values() if true]
    return scores | {
        "accuracy_interval": share_interval(scores["accuracy"], len(tallies)),
        "mean_class_accuracy": mean,
        "mean_class_accuracy_interval": share_interval(mean, effective_count(sizes)),
        "class_accuracy": recall,
    }


def shape_iou(shape: Tally, absent_too: Iterable[int] = ()) -> float:
    """The mean over the parts in its truth or its prediction. Each part of `absent_too` that is in neither scores 1."""
    counts = _class_counts(shape.pairs)
    return fmean([_iou(*counts.get(part, (0, 0, 0))) for part in {*absent_too, *counts}] or [0])


def _accuracy(shape: Tally) -> float:
    return sum(count for (true, answer), count in shape.pairs.items() if true == answer) / (
        sum(shape.pairs.values()) or 1
    )


def segmentation_scores(tallies: list[Tally], ious: list[float], names: Sequence[str]) -> Scores:
    """`ious` has each shape's. The points of one shape are right or wrong together, so intervals go by the shapes."""
    shapes = defaultdict(list)
    for one, iou in zip(tallies, ious, strict=True):
        shapes[one.category].append(iou)
    scores, counts = _common_scores(tallies, names)
    instance_miou, class_miou = fmean(ious), fmean(map(fmean, shapes.values()))
    return scores | {
        "accuracy_interval": mean_interval(scores["accuracy"], list(map(_accuracy, tallies)), len(tallies)),
        "instance_miou": instance_miou,
        "instance_miou_interval": mean_interval(instance_miou, ious, len(ious)),
        "class_miou": class_miou,
        "class_miou_interval": mean_interval(class_miou, ious, effective_count(map(len, shapes.values()))),
        "category_miou": {category: fmean(own) for category, own in shapes.items() if category is not None},
        "part_iou": {names[part]: _iou(*own) for part, own in counts.items() if part < len(names)},
    }
