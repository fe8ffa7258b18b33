"""Filling the templates. Every name is escaped and shortened here, or travels as data that is never run."""

import html
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pointweave.report.packing import pack
from pointweave.report.plots import Plot
from pointweave.report.text import shortened
from pointweave.terminal import counted

_NOTEBOOK_POINTS = 100_000


def _source(name: str) -> Markup:
    """A script or a style sheet, which is no template."""
    return Markup((files("pointweave.report") / "templates" / name).read_text("utf-8"))


def _compact(count: int) -> str:
    """A count that fits a cell of the confusion matrix."""
    if count < 1000:
        return str(count)
    value, unit = (count / 1e3, "k") if count < 999_500 else (count / 1e6, "M")
    return f"{value:.{1 if value < 9.95 else 0}f}{unit}"


_TEMPLATES = Environment(
    loader=PackageLoader("pointweave.report"),
    autoescape=True,
    finalize=lambda value: shortened(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "compact": _compact,
    "counted": counted,
    "percent": "{:.1%}".format,
}
_TEMPLATES.globals |= {"source_of": _source}
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def plot_page(plot: Plot, *, is_framed: bool = False) -> str:
    return render("plot.html", title=plot.title, packed=pack(plot), is_framed=is_framed)


def notebook_frame(plot: Plot) -> str:
    """A frame of its own keeps the page's style and script apart from the notebook's and from other outputs."""
    page = html.escape(plot_page(plot.thinned(_NOTEBOOK_POINTS), is_framed=True))
    style = "width:100%;max-width:900px;height:560px;border:0"
    return f'<iframe title="Point cloud" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
