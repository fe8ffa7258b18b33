"""The report: one offline page. All but its list of files is cut to a length, which keeps it under 10 MB."""

import os
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pointweave.config import ModelCard
from pointweave.config.terms import SCORE_TABLES, SCORE_TITLES, TASK_NOUNS, Scores
from pointweave.errors import PointweaveError, blaming
from pointweave.report.charts import Chart, line_chart
from pointweave.report.confusion import summarise_confusion
from pointweave.report.file_table import file_table
from pointweave.report.packing import pack_within
from pointweave.report.plots import Plot, case_plot
from pointweave.report.records import MOST_CASES, Report
from pointweave.report.rendering import render
from pointweave.report.saving import saving
from pointweave.terminal import counted, duration

_MARK = b'<meta name="generator" content="pointweave">'
_MOST_BYTES = 9_000_000  # The cases get what the other sections leave.
_MOST_ROWS, _MOST_SETTINGS, _MOST_CURVES, _MOST_LEVELS = 250, 60, 24, 10

_NOTES = {
    "miou": "mean over classes",
    "instance_miou": "mean over shapes",
    "class_miou": "mean over categories",
    "accuracy": "share of {unit}s that are right",
    "mean_class_accuracy": "each class counts alike",
    "calibration_error": "gap between confidence and accuracy",
}


def _title(score: str) -> str:
    words = SCORE_TITLES.get(score, score.replace("_", " "))
    return words[0].upper() + words[1:]


def report_path(name: str | os.PathLike[str]) -> Path:
    """Checked before the work. A report replaces an earlier one, and nothing else."""
    if (path := Path(name)).suffix.lower() not in (".html", ".htm"):
        raise PointweaveError(f"{path}: a report's name must end in .html")
    with blaming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not is_our_page(path):
            raise PointweaveError(f"{path}: exists, and is no page of pointweave's; choose another name")
    return path


def is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(1024)


def write_report(report: Report, path: Path) -> None:
    card, scores = report.card, report.scores
    names, labels = card.vocabulary.names, card.vocabulary.labels
    noun, unit = TASK_NOUNS[card.task]
    plots = [case_plot(case, names, labels) for case in report.cases[:MOST_CASES]]
    has_pairs = any(row.pairs for row in report.files)
    page = partial(
        render,
        "report.html",
        title=report.title,
        source=report.source,
        card=card,
        count=scores.get("count"),
        noun=noun,
        unit=unit,
        headlines=[
            (_title(key), note.format(unit=unit), scores[key], scores.get(f"{key}_interval"))
            for key, note in _NOTES.items()
            if key in scores
        ],
        curves=_curves(report.history),
        confusion=scores.get("confusion") and summarise_confusion(scores["confusion"], names),
        tables=[
            (title, sorted(scores[key].items(), key=lambda row: row[1])[:_MOST_ROWS], len(scores[key]))
            for key, title in SCORE_TABLES.items()
            if scores.get(key)
        ],
        layout=_layout(plots),
        class_numbers={name: number for number, name in enumerate(names)} if has_pairs else {},
        has_truth=any(case.truth is not None for case in report.cases),
        robustness=scores.get("robustness") and _robustness(scores["robustness"]),
        settings={"Model": _model(card, noun, report.history), "Recipe": _settings(card.recipe)},
    )
    room = _MOST_BYTES - len(page(plots=[], files=[]).encode())
    packed = [pack_within(plot, room // len(plots)) for plot in plots]
    with saving(path) as temporary:
        temporary.write_text(page(plots=packed, files=report.files and file_table(report.files)), "utf-8")


def _layout(plots: list[Plot]) -> str:
    """The classes in report.css that arrange the cases."""
    if any(plot.is_large for plot in plots if "Prediction" in plot.colourings):
        return "stack scenes"
    return "stack" if any(len(plot.views) > 1 for plot in plots) else "row gallery"


def _curves(history: list[dict[str, float]]) -> list[Chart]:
    def column(key: str) -> list[tuple[float, float]]:
        return [(row["epoch"], row[key]) for row in history if key in row]

    validation = {_title(key): column(f"val_{key}") for key in _NOTES}
    charts = [
        line_chart("Training loss", "Epoch", {"Loss": column("loss")}),
        line_chart("Validation", "Epoch", validation, percent=True),
        line_chart("Learning rate", "Epoch", {"Learning rate": column("learning_rate")}),
    ]
    return [chart for chart in charts if chart]


def _robustness(measured: Scores) -> dict[str, Any]:
    metric = _title(measured["metric"])
    corruptions = islice(measured["corruptions"].items(), _MOST_CURVES)
    rows = {name.replace("_", " "): levels[:_MOST_LEVELS] for name, levels in corruptions}
    series = {name: list(enumerate([measured["clean"], *levels])) for name, levels in rows.items()}
    return measured | {"metric": metric, "rows": rows, "chart": line_chart(metric, "Level", series, percent=True)}


def _model(card: ModelCard, noun: str, history: list[dict[str, float]]) -> dict[str, str]:
    facts = {
        "network": card.network,
        "task": card.task,
        "outputs": counted(len(card.vocabulary.names), noun),
        "categories": len(card.vocabulary.categories) or None,
        "input": ", ".join([counted(card.preprocessing.points, "point"), *card.preprocessing.features]),
        "up axis": card.preprocessing.up,
        "checkpoint from epoch": card.scores.get("epoch"),
        "training time": duration(history[-1].get("seconds", 0)) if history else None,
    }
    return _settings(facts)


def _settings(values: dict[str, Any]) -> dict[str, str]:
    def words(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(str, value)) or "none"
        return ("yes" if value else "no") if isinstance(value, bool) else str(value)

    given = ((name.replace("_", " "), words(value)) for name, value in values.items() if value is not None)
    return dict(islice(given, _MOST_SETTINGS))
