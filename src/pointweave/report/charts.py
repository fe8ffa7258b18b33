"""The geometry of a line chart, which a template turns into SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from pointweave.report.colours import SERIES

_MOST_POINTS = 400


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: list[tuple[float, float, str]]  # Each place, as shares of the two axes, and its value in words.


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def _round_step(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / 5))
    return next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 6)


def line_chart(
    title: str, x_title: str, series: Mapping[str, Sequence[tuple[float, float]]], *, percent: bool = False
) -> Chart | None:
    """Curves over whole numbers, without the values that are not finite. None if nothing is left."""
    finite = {name: [pair for pair in pairs if math.isfinite(pair[1])] for name, pairs in series.items()}
    curves = {name: np.array(pairs, float) for name, pairs in finite.items() if pairs}
    if not curves:
        return None
    x, y = np.concatenate(list(curves.values())).T
    left, right = (x.min(), x.max()) if np.ptp(x) else (x[0] - 1, x[0] + 1)
    x_step = max(_round_step(right - left), 1)
    low, high = (
        (math.floor(100 * y.min()) / 100, math.ceil(100 * y.max()) / 100) if percent else (min(y.min(), 0), y.max())
    )
    if high == low:
        low = min(low, 0)
        high = max(high, 1)
    y_step = _round_step(high - low)
    y_ticks = np.arange(math.floor(low / y_step + 1e-9), math.ceil(high / y_step - 1e-9) + 1) * y_step
    x_ticks = np.arange(math.ceil(left / x_step), math.floor(right / x_step) + 1) * x_step

    def across(value: float) -> float:
        return float(np.interp(value, [left, right], [0, 1]))

    def up(value: float) -> float:
        return float(np.interp(value, y_ticks[[0, -1]], [0, 1]))

    def words(value: float) -> str:
        return f"{100 * value:.3g}%" if percent else f"{value:.4g}"

    lines = []
    for (name, curve), colour in zip(curves.items(), cycle(SERIES)):
        kept = curve[np.linspace(0, len(curve) - 1, min(len(curve), _MOST_POINTS), dtype=int)]
        lines.append(Line(name, colour, [(across(a), up(b), f"{x_title} {a:.0f}: {words(b)}") for a, b in kept]))
    return Chart(
        title, x_title, [(across(a), f"{a:,.0f}") for a in x_ticks], [(up(b), words(b)) for b in y_ticks], lines
    )
