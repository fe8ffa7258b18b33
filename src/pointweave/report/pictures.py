"""Clouds and curves as PNG files, with no display."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pointweave.report.colourings import Classes, Colour, Colouring, Scale
from pointweave.report.colours import LOW_TO_HIGH, SERIES, error_colours, label_colours
from pointweave.report.framing import OBLIQUE, Direction, first_direction
from pointweave.report.plots import Plot
from pointweave.report.raster import rasterise
from pointweave.report.saving import saving
from pointweave.report.text import shortened

__all__ = ["Panel", "draw_clouds", "draw_curves", "draw_plot", "error_colours", "label_colours"]

_DPI = 150
_MOST_KEYS = 30

LegendLine = tuple[str, Colour | None]


class Panel(NamedTuple):
    points: np.ndarray  # (n, 3), Z up
    colours: np.ndarray  # (n, 3) in 0..1
    dot_scale: float = 1


class _Lettering:
    """Finds installed fonts for some texts. A character that none has is spelt out, as an empty box says nothing."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families: list[str] = []
        self._missing = {ord(character) for text in texts for character in text if not character.isascii()}
        regular = [font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)]
        # Matplotlib's Last Resort font claims every character, and its TeX fonts put other glyphs in their places.
        others = sorted({font.name for font in regular if not font.name.startswith(("Last Resort", "cm"))})
        for family in ("DejaVu Sans", *others):
            font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family])))
            covered = {code for code in self._missing if font.get_char_index(code)}
            if covered or not self.families:
                self.families.append(family)
            self._missing -= covered
            if not self._missing:
                break

    def __call__(self, text: str, most: int = 40) -> str:
        return shortened(text.translate({code: ascii(chr(code))[1:-1] for code in self._missing}), most)


@contextmanager
def _figure(path: str | Path, size: tuple[float, float], texts: Iterable[str]) -> Iterator[tuple[Figure, _Lettering]]:
    spell = _Lettering(texts)
    with matplotlib.style.context(["default", {"text.parse_math": False, "font.family": spell.families}]):
        figure = Figure(size, _DPI)
        yield figure, spell
        with saving(path) as temporary:
            figure.savefig(temporary, format="png", bbox_inches="tight", pad_inches=0.15)


def _add_legend(axes: Axes, marks: list[Line2D], names: list[str]) -> None:
    legend = axes.legend(marks, ["key"] * len(marks), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for key, name in zip(legend.get_texts(), names, strict=True):
        key.set_text(name)  # Given to `legend`, a name that starts with an underscore may be dropped.


def draw_clouds(
    path: str | Path,
    rows: Sequence[Sequence[Panel]],
    row_titles: Sequence[str] = (),
    column_titles: Sequence[str] = (),
    *,
    title: str = "",
    legend: Sequence[LegendLine] = (),
    direction: Direction = OBLIQUE,
) -> None:
    """A grid of clouds, all seen from one side, each filling its place."""
    columns = max(map(len, rows))
    side = max(7 / max(columns, len(rows)), 2)  # In inches.
    texts = [*row_titles, *column_titles, title, *(name for name, _ in legend)]
    with _figure(path, (side * columns, side * len(rows)), texts) as (figure, spell):
        grid = figure.subplots(len(rows), columns, squeeze=False)
        figure.subplots_adjust(0, 0, 1, 1, 0, 0)
        for axes in grid.flat:
            axes.set(frame_on=False, xticks=[], yticks=[])
        for places, panels in zip(grid, rows, strict=True):
            for axes, panel in zip(places, panels, strict=False):
                # Twice the size, for smooth edges.
                (image,) = rasterise(panel.points, [panel.colours], round(2 * side * _DPI), direction, panel.dot_scale)
                height, width = np.divide(image.shape[:2], max(image.shape))
                axes.imshow(image, extent=(-width, width, -height, height))
                if grid.size > 1:  # Square places keep the titles in line.
                    axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
        for axes, text in zip(grid[:, 0], row_titles, strict=False):
            axes.set_ylabel(spell(text, int(12 * side)), fontsize=11)
        for axes, text in zip(grid[0], column_titles, strict=False):
            axes.set_title(spell(text, int(12 * side)), fontsize=11)
        if title:
            top = grid[0, 0].get_position().y1 + 0.35 / figure.get_figheight()
            figure.suptitle(spell(title, 130), y=top, va="bottom", fontsize=13)
        if legend:
            dots = [Line2D([], [], ls="", marker="o" if colour else "", color=colour) for _, colour in legend]
            _add_legend(grid[len(rows) // 2, -1], dots, [spell(name, 50) for name, _ in legend])


def draw_plot(path: str | Path, plot: Plot) -> None:
    """The views that a page of it opens with."""
    panels = [Panel(plot.points, plot.colours(view), plot.dot_scale) for view in plot.views]
    is_single = len(panels) == 1
    captions = [f"{plot.views[0]}. {plot.thinning}".removesuffix(". ")] if is_single else plot.views
    legends = (_legend(plot.colourings[view], is_single and plot.light is None) for view in plot.views)
    legend = list(dict.fromkeys(line for lines in legends for line in lines))
    title = "    ".join([plot.title, *(f"{name}: {value}" for name, value in plot.facts.items())])
    draw_clouds(path, [panels], (), captions, title=title, legend=legend, direction=first_direction(plot.points))


def _legend(colouring: Colouring, with_sizes: bool) -> list[LegendLine]:
    if isinstance(colouring, Scale):
        low, high = colouring.ends()
        return list(zip([high, "", "", "", low], map(tuple, LOW_TO_HIGH[::-1]), strict=True))
    if not isinstance(colouring, Classes):
        return []
    commonest = set(sorted(colouring.keys, key=lambda key: -key.size)[:_MOST_KEYS])
    keys = [key for key in colouring.keys if key in commonest]
    lines: list[LegendLine] = [(f"{name}  {size:,}" if with_sizes else name, colour) for name, colour, size in keys]
    return lines + ([(f"and {rest:,} more", None)] if (rest := len(colouring.keys) - len(keys)) else [])


def draw_curves(
    path: str | Path,
    x: Sequence[int],
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    x_title: str,
    y_title: str,
) -> None:
    """Each curve's mean, in a band of its spread either way. The values of `x` are evenly spaced, in their order."""
    with _figure(path, (6.4, 4.2), [*curves, x_title, y_title]) as (figure, spell):
        axes = figure.subplots()
        places = range(len(x))
        lines = []
        for (mean, spread), colour, marker in zip(curves.values(), cycle(SERIES), cycle("os^DvPX")):
            axes.fill_between(places, np.subtract(mean, spread), np.add(mean, spread), color=colour, alpha=0.15, lw=0)
            lines += axes.plot(places, mean, color=colour, marker=marker, markersize=5)
        axes.set_xticks(places, map(str, x))
        axes.set(xlabel=spell(x_title, 70), ylabel=spell(y_title, 50), axisbelow=True)
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
        _add_legend(axes, lines, [spell(name) for name in curves])
