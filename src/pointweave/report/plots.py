"""A cloud made ready to draw, for a page and a picture alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pointweave.config.terms import Label
from pointweave.report.colours import error_colours, height_colours, palette_of
from pointweave.report.records import Case

AZIMUTH, ELEVATION = 0.6, 0.4  # Where the eye starts, in radians.
_MOST_KEYS = 30

Key = tuple[str, tuple[float, float, float] | None]  # A legend's words and their colour.


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    points: np.ndarray  # (n, 3), Z up, in the unit sphere
    views: dict[str, np.ndarray]  # Each view's caption and colours.
    facts: dict[str, str] = field(default_factory=dict)
    legend: list[Key] = field(default_factory=list)
    is_wrong: bool = False

    def thinned(self, count: int) -> "Plot":
        rows = even_rows(len(self.points), count)
        return replace(self, points=self.points[rows], views={name: own[rows] for name, own in self.views.items()})


def even_rows(size: int, count: int) -> np.ndarray:
    """One row at random from each of `count` equal runs. A fixed stride would turn a grid into stripes."""
    if size <= count:
        return np.arange(size)
    edges = np.arange(count + 1) * size // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def into_unit_sphere(points: np.ndarray) -> np.ndarray:
    points = np.asarray(points, np.float64)
    points = points - (points.min(0) / 2 + points.max(0) / 2)
    points /= np.abs(points).max() or 1  # First, so that squares neither overflow nor vanish.
    return points / (np.linalg.norm(points, axis=1).max() or 1)


def dot_radius(count: int) -> float:
    """As a share of the view's side: about enough for the dots to close a surface."""
    return min(1.7 / count**0.5, 0.012)


def legend_of(names: Sequence[str], colours: np.ndarray, counts: np.ndarray) -> list[Key]:
    """The commonest labels, in their own order."""
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_KEYS])
    rest = [(f"and {len(names) - len(kept):,} more", None)] if len(names) > len(kept) else []
    return [*((names[place], tuple(colours[place])) for place in kept), *rest]


def case_plot(case: Case, names: Sequence[str], labels: Sequence[Label]) -> Plot:
    """`labels` choose the parts' colours, so that they are those of the files that `predict` writes."""

    def name(number: int) -> str:
        return "unlabelled" if number < 0 else names[number] if number < len(names) else "unknown to the model"

    points = into_unit_sphere(case.points)
    confidence = {"Confidence": f"{case.confidence:.0%}"}
    if np.ndim(case.predicted) == 0:
        facts = {} if case.truth is None else {"Truth": name(int(case.truth))}
        facts |= {"Prediction": name(int(case.predicted))} | confidence
        is_wrong = case.truth is not None and int(case.truth) not in (-1, int(case.predicted))
        return Plot(case.name, points, {"": height_colours(points)}, facts, is_wrong=is_wrong)

    sides = (
        {"Prediction": case.predicted} if case.truth is None else {"Truth": case.truth, "Prediction": case.predicted}
    )
    numbers = np.minimum(np.stack(list(sides.values())), len(names))
    present, index, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    spelt = [labels[number] if 0 <= number < len(names) else -1 for number in present]
    palette = palette_of(spelt)
    palette[present == len(names)] = 0.2
    views = dict(zip(sides, palette[index.reshape(numbers.shape)], strict=True))
    legend = legend_of([name(number) for number in present], palette, counts)
    if case.truth is not None:
        views["Errors, in red"] = error_colours(case.truth, case.predicted)
    facts = {} if case.category is None else {"Category": case.category}
    facts |= {} if case.score is None else {"mIoU": f"{case.score:.1%}"}
    return Plot(case.name, points, views, facts | confidence, legend)
