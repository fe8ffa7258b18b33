"""A table's results, as data and as text."""

from collections.abc import Iterator
from statistics import fmean, stdev

from pydantic import BaseModel, computed_field

from pointweave.config.terms import SCORE_TITLES

_TITLES = {"parameters": "parameters, M", "flops": "multiply-adds, G", **SCORE_TITLES}
SIZES = {"parameters": 1e6, "flops": 1e9}  # The units that the papers print. Scores are in per cent.


def unit_of(measure: str) -> float:
    return SIZES.get(measure, 0.01)


class Cell(BaseModel):
    values: list[float]  # One for each seed. Scores are fractions.
    paper: float | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean(self) -> float:
        return fmean(self.values)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def spread(self) -> float | None:
        """The sample standard deviation."""
        return stdev(self.values) if len(self.values) > 1 else None


class Line(BaseModel):
    name: str
    cells: dict[str, Cell]
    by_category: dict[str, Cell] = {}
    runs: list[str] = []


class Result(BaseModel):
    table: str
    heading: str
    data: str
    differences: list[str]  # From the paper's data and budget.
    lines: list[Line]
    figure: str | None = None

    def text(self) -> str:
        measures = list(self.lines[0].cells)
        mark = "*" if self.differences else ""
        header = ["", *(title for name in measures for title in (_TITLES.get(name, name), "paper"))]
        body = [[x.name, *(text for name in measures for text in _pair(x.cells[name], name, mark))] for x in self.lines]
        parts = [f"{self.heading}\nData: {self.data}", _aligned([header, *body])]
        if categories := list(self.lines[0].by_category):
            header = ["mIoU", *(title for line in self.lines for title in (line.name, "paper"))]
            body = [
                [name, *(t for x in self.lines for t in _pair(x.by_category[name], name="", mark=mark))]
                for name in categories
            ]
            parts.append(_aligned([header, *body]))
        seeds = len(self.lines[0].runs)
        notes = [f"Mean ± standard deviation over {seeds} seeds."] if seeds > 1 else []
        notes += [f"* Not comparable with the paper's figure: {'; '.join(self.differences)}."] * bool(mark)
        notes += [f"The figure is {self.figure}"] * bool(self.figure)
        return "\n\n".join(parts + ["\n".join(notes)] * bool(notes))


def _pair(cell: Cell, name: str, mark: str) -> Iterator[str]:
    unit = unit_of(name)
    spread = "" if cell.spread is None else f" ± {cell.spread / unit:.1f}"
    yield f"{cell.mean / unit:.2f}" if name in SIZES else f"{cell.mean / unit:.1f}{spread}{mark}"
    yield "-" if cell.paper is None else f"{cell.paper / unit:g}"


def _aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
