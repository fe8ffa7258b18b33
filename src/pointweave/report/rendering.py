"""Filling the templates. Every name is escaped and shortened here, and none ever stands in a script."""

import html
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pointweave.report.plots import AZIMUTH, ELEVATION, Plot, dot_radius
from pointweave.report.text import shortened
from pointweave.terminal import counted

_MOST_CHARACTERS, _NOTEBOOK_POINTS = 200, 20_000


def _packed(values: np.ndarray, dtype: str) -> Markup:
    """Numbers of at most 1, spread over the range of an integer type, in base 64."""
    return Markup(b64encode(np.rint(values * np.iinfo(dtype).max).astype(dtype).tobytes()).decode())


def _css_colour(colour: Sequence[float]) -> str:
    return "#" + bytes(round(255 * channel) for channel in colour).hex()


def _compact(count: int) -> str:
    """A count that fits a cell of the confusion matrix."""
    if count < 1000:
        return str(count)
    value, unit = (count / 1e3, "k") if count < 999_500 else (count / 1e6, "M")
    return f"{value:.{1 if value < 9.95 else 0}f}{unit}"


_TEMPLATES = Environment(
    loader=PackageLoader("pointweave.report"),
    autoescape=True,
    finalize=lambda value: (
        shortened(value, _MOST_CHARACTERS) if isinstance(value, str) and not isinstance(value, Markup) else value
    ),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "packed": _packed,
    "css_colour": _css_colour,
    "compact": _compact,
    "counted": counted,
    "percent": "{:.1%}".format,
}
_TEMPLATES.globals |= {"azimuth": AZIMUTH, "elevation": ELEVATION, "dot_radius": dot_radius}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def plot_page(plot: Plot) -> str:
    return render("plot.html", title=plot.title, plot=plot)


def notebook_frame(plot: Plot) -> str:
    """A frame of its own keeps the page's style and script apart from the notebook's and from other outputs."""
    page = html.escape(plot_page(plot.thinned(_NOTEBOOK_POINTS)))
    style = "width:100%;max-width:640px;height:440px;border:0"
    return f'<iframe title="Point cloud" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
