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
_FEWEST_AREAS, _RESAMPLINGS = 5, 200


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


def all_pairs(tallies: list[Tally]) -> Counter[tuple[int, int]]:
    pairs = Counter[tuple[int, int]]()
    for one in tallies:
        pairs.update(one.pairs)
    return pairs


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
    pairs = all_pairs(tallies)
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


class AreaTallies:
    """A tally for each area of a scene, whose points may come in any order."""

    def __init__(self) -> None:
        self._pairs: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
        self._overconfidence: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(_BINS))

    def add(self, areas: np.ndarray, truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray) -> None:
        """Each point has its area's key, and a truth and a prediction of 0 or more."""
        keys, places = np.unique(areas, return_inverse=True)
        codes, counts = np.unique((places * MAX_CLASSES + truth) * MAX_CLASSES + predicted, return_counts=True)
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
            place, pair = divmod(code, MAX_CLASSES**2)
            self._pairs[int(keys[place])][divmod(pair, MAX_CLASSES)] += count
        bins = places * _BINS + (confidence * _BINS).astype(int).clip(0, _BINS - 1)
        sums = np.bincount(bins, confidence - (truth == predicted), len(keys) * _BINS).reshape(-1, _BINS)
        for key, own in zip(keys.tolist(), sums, strict=True):
            self._overconfidence[key] += own

    def tallies(self) -> list[Tally]:
        return [Tally(None, dict(pairs), self._overconfidence[key]) for key, pairs in sorted(self._pairs.items())]


def scene_scores(tallies: list[Tally], names: Sequence[str]) -> Scores:
    """Each class's IoU over all points, and their mean. The interval comes from drawing the areas again at random."""
    scores, counts = _common_scores(tallies, names)
    class_iou = {names[number]: _iou(*own) for number, own in counts.items()}
    scores |= {"points": sum(true for _, true, _ in counts.values()), "miou": fmean(class_iou.values() or [0])}
    if len(tallies) >= _FEWEST_AREAS:
        by_area = (_class_counts(one.pairs) for one in tallies)
        table = np.array([[own.get(number, [0, 0, 0]) for number in counts] for own in by_area], float)
        draws = np.random.default_rng(0).multinomial(len(table), np.full(len(table), 1 / len(table)), _RESAMPLINGS)
        right, true, predicted = np.tensordot(draws, table, 1).T
        unions = true + predicted - right
        means = (right / unions.clip(1)).sum(0) / (unions > 0).sum(0).clip(1)
        scores["miou_interval"] = np.quantile(means, [0.025, 0.975]).tolist()
    return scores | {"class_iou": class_iou}
