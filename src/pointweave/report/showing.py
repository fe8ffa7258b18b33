"""Drawing one file, cloud or prediction."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from pointweave.config.terms import UPRIGHT, Axis
from pointweave.errors import PointweaveError, blaming
from pointweave.io import Cloud, read, side_files
from pointweave.report.cloud_plots import cloud_plot
from pointweave.report.plots import Plot
from pointweave.report.rendering import notebook_frame, plot_page
from pointweave.report.saving import saving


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
    truth: str | None = None,
    names: Mapping[int, str] | None = None,
    up: Axis | None = None,
    overwrite: bool = False,
) -> Drawing:
    """Draw a file, an (N, 3) array, a `Cloud` or a prediction: in a notebook, and in `out`, an .html or .png file.

    `label` and `truth` name the fields to draw and to compare with. `names` gives label ids their names.
    """
    if up is not None and up not in UPRIGHT:
        raise PointweaveError(f"up: should be one of {', '.join(UPRIGHT)}, not {up!r}")
    if out is not None:
        _check_output(Path(out), source, overwrite)
    if isinstance(source, str | Path):
        plot = cloud_plot(read(source, label), Path(source).name, up, label is not None, truth, names or {})
    elif isinstance(source, Drawable):
        plot = source.plot()
    else:
        cloud = source if isinstance(source, Cloud) else Cloud.from_array(source, label)
        plot = cloud_plot(cloud, "Cloud", up, label is not None, truth, names or {})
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


def _save(plot: Plot, out: Path) -> None:
    if out.suffix.lower() == ".html":
        with saving(out) as temporary:
            temporary.write_text(plot_page(plot), "utf-8")
        return
    from pointweave.report.pictures import draw_plot  # Matplotlib is slow to import.

    draw_plot(out, plot)
