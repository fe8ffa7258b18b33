"""A cloud made ready to draw, for a page and a picture alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pointweave.config.terms import Label
from pointweave.report.colourings import Colouring, classes_of, confidence_of, errors_of, scale_of
from pointweave.report.colours import UNKNOWN, palette_of
from pointweave.report.records import Case
from pointweave.report.thinning import even_rows

COMPARED = ("Truth", "Prediction", "Errors")
_MOST_OBJECT_POINTS = 8192


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    points: np.ndarray  # (n, 3), Z up, in any unit and at any place
    colourings: dict[str, Colouring]
    views: tuple[str, ...]  # The colourings that it opens with, side by side.
    facts: dict[str, str] = field(default_factory=dict)
    size: int = 0  # How many points the whole cloud has, where that is known.
    coordinates: np.ndarray | None = None  # (n, 3), as the file has them
    light: np.ndarray | None = None  # (n,) in 0..1, where the points are drawn from a mesh
    is_wrong: bool = False

    def thinned(self, count: int) -> "Plot":
        if len(self.points) <= count:
            return self
        rows = even_rows(len(self.points), count)
        return replace(
            self,
            points=self.points[rows],
            size=max(self.size, len(self.points)),
            colourings={name: replace(one, values=one.values[rows]) for name, one in self.colourings.items()},
            coordinates=None if self.coordinates is None else self.coordinates[rows],
            light=None if self.light is None else self.light[rows],
        )

    @property
    def is_large(self) -> bool:
        """Whether it needs the whole frame, and so opens with its errors alone."""
        return len(self.points) > _MOST_OBJECT_POINTS and self.light is None

    @property
    def dot_scale(self) -> float:
        """Points that are drawn at random leave gaps, which a mesh should not have."""
        return 1 if self.light is None else 1.8

    @property
    def thinning(self) -> str:
        """Says so, if only some of the points are drawn."""
        if self.size <= len(self.points) or self.light is not None:
            return ""
        return f"Thinned to {len(self.points):,} of {self.size:,} points"

    def colours(self, view: str) -> np.ndarray:
        colours = self.colourings[view].colours()
        return colours if self.light is None else colours * self.light[:, None]


def case_plot(case: Case, names: Sequence[str], labels: Sequence[Label]) -> Plot:
    """`labels` choose the parts' colours, so that they are those of the files that `predict` writes."""

    def name(number: int) -> str:
        return "unlabelled" if number < 0 else names[number] if number < len(names) else "unknown to the model"

    def describe(number: int) -> tuple[str, np.ndarray]:
        colour = np.array(UNKNOWN) if number >= len(names) else palette_of([labels[number] if number >= 0 else -1])
        return name(number), colour

    heights = case.points[:, 2]
    is_measured = case.coordinates is not None and np.array_equal(heights, case.coordinates[:, 2])
    height = {"Height": scale_of(heights, "number" if is_measured else "none")}
    plot = Plot(case.name, case.points, dict(height), ("Height",), size=case.size, coordinates=case.coordinates)
    confidence = {"Confidence": f"{case.confidence:.0%}"}
    if np.ndim(case.predicted) == 0:
        facts = {} if case.truth is None else {"Truth": name(int(case.truth))}
        facts |= {"Prediction": name(int(case.predicted))} | confidence
        is_wrong = case.truth is not None and int(case.truth) not in (-1, int(case.predicted))
        return replace(plot, facts=facts, is_wrong=is_wrong)

    colourings: dict[str, Colouring] = {"Prediction": classes_of(case.predicted, describe, case.weights)}
    views: tuple[str, ...] = ("Prediction",)
    if case.truth is not None:
        colourings["Truth"] = classes_of(np.minimum(case.truth, len(names)), describe, case.weights)
        unscored = (case.truth < 0) | (case.predicted < 0)
        colourings["Errors"] = errors_of(case.truth != case.predicted, unscored, case.weights)
        views = ("Errors",) if plot.is_large else COMPARED
    if case.confidences is not None:
        colourings["Confidence"] = confidence_of(case.confidences)
    facts = {} if case.category is None else {"Category": case.category}
    facts |= {} if case.score is None else {"mIoU": f"{case.score:.1%}"}
    return replace(plot, colourings=colourings | height, views=views, facts=facts | confidence)
