"""Drawing one file, cloud or prediction."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from pointweave.config.terms import UPRIGHT, Axis
from pointweave.errors import PointweaveError, blaming
from pointweave.io import Cloud, read, sample_surface, side_files
from pointweave.report.colours import height_colours, label_colours
from pointweave.report.plots import Plot, even_rows, into_unit_sphere, legend_of
from pointweave.report.rendering import notebook_frame, plot_page
from pointweave.report.saving import saving
from pointweave.terminal import counted

_MOST_POINTS = 300_000


@runtime_checkable
class Drawable(Protocol):
    def plot(self) -> Plot: ...


@dataclass(frozen=True, repr=False)
class Drawing:
    """Draws itself in a notebook."""

    plot: Plot

    def __repr__(self) -> str:
        return f"Drawing({self.plot.title!r})"

    def _repr_html_(self) -> str:
        return notebook_frame(self.plot)


def show(
    source: str | Path | Cloud | np.ndarray | Drawable,
    out: str | Path | None = None,
    *,
    label: str | int | None = None,
    up: Axis | None = None,
    overwrite: bool = False,
) -> Drawing:
    """Draw a file, an (N, 3) array, a `Cloud` or a prediction: in a notebook, and in `out`, an .html or .png file."""
    if up is not None and up not in UPRIGHT:
        raise PointweaveError(f"up: should be one of {', '.join(UPRIGHT)}, not {up!r}")
    if out is not None:
        _check_output(Path(out), source, overwrite)
    if isinstance(source, str | Path):
        plot = _cloud_plot(read(source, label), Path(source).name, up, label is not None)
    elif isinstance(source, Drawable):
        plot = source.plot()
    else:
        cloud = source if isinstance(source, Cloud) else Cloud.from_array(source, label)
        plot = _cloud_plot(cloud, "Cloud", up, label is not None)
    if out is not None:
        _save(plot, Path(out))
    return Drawing(plot)


def _check_output(out: Path, source: object, overwrite: bool) -> None:
    if out.suffix.lower() not in (".html", ".png"):
        raise PointweaveError(f"{out}: must end in .html for a page, or .png for a picture")
    inputs = [Path(source), *side_files(source)] if isinstance(source, str | Path) else []
    with blaming(out):
        if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
            raise PointweaveError(f"{out}: is an input, and is never replaced")
    if os.path.lexists(out) and not overwrite:
        raise PointweaveError(f"{out}: exists already; choose another --out, or give --overwrite")


def _cloud_plot(cloud: Cloud, name: str, up: Axis | None, wants_labels: bool) -> Plot:
    size = counted(len(cloud.points), "point")
    if cloud.faces is not None and cloud.is_mesh:
        size = counted(len(cloud.faces), "triangle")
        cloud = sample_surface(cloud, _MOST_POINTS)
    finite = np.flatnonzero(np.isfinite(cloud.lengths).all(axis=1))
    if not len(finite):
        raise PointweaveError(f"{name}: has no point whose coordinates are all numbers")
    rows = finite[even_rows(len(finite), _MOST_POINTS)]
    axes, signs = UPRIGHT[up or cloud.up or "z"]
    points = into_unit_sphere(cloud.lengths[rows][:, axes] * signs)
    facts = {"Size": size}

    if cloud.labels is not None:
        labels, index, counts = np.unique(np.asarray(cloud.labels)[rows], return_inverse=True, return_counts=True)
        # Every LAS file has a field of classes, which is often left at one value.
        if wants_labels or len(labels) > 1 or "confidence" in cloud.fields:
            names = ["unlabelled" if one in (-1, "") else str(one) for one in labels]
            palette = label_colours(labels)
            facts["Colour"] = cloud.label_field or "label"
            return Plot(name, points, {"": palette[index]}, facts, legend_of(names, palette, counts))
    if cloud.colour is not None and np.ptp(colours := np.asarray(cloud.colour)[rows], axis=0).any():
        return Plot(name, points, {"": colours.clip(0, 1)}, facts | {"Colour": "its own"})
    return Plot(name, points, {"": height_colours(points)}, facts | {"Colour": "height"})


def _save(plot: Plot, out: Path) -> None:
    if out.suffix.lower() == ".html":
        with saving(out) as temporary:
            temporary.write_text(plot_page(plot), "utf-8")
        return
    from pointweave.report.pictures import Panel, draw_clouds  # Matplotlib is slow to import.

    panels = [Panel(plot.points, colours) for colours in plot.views.values()]
    facts = "    ".join(f"{name}: {value}" for name, value in plot.facts.items())
    draw_clouds(out, [panels], column_titles=[facts], title=plot.title, legend=plot.legend)
