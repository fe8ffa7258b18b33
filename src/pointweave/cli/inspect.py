"""`pointweave inspect`."""

from collections.abc import Iterable, Iterator
from json import dumps
from pathlib import Path
from typing import Any

from pointweave.cli.scores import summarise
from pointweave.config.terms import TaskName
from pointweave.terminal import counted, show

Findings = dict[str, Any]
_MOST_NAMES, _MOST_ROWS, _MOST_CASES = 30, 100, 10
_SCENE_POINTS = 50_000
_DERIVED = {"estimate_normals": "normals", "height": "height", "align": "principal axes"}


def inspect(path: Path, /, *, json: bool = False, label: str | None = None, task: TaskName | None = None) -> None:
    """Show what a file, a data folder or a model holds, and what is wrong with it.

    Args:
        path: A cloud or mesh, a data folder, a benchmark's name, a run folder or a model file.
        json: Print one JSON object, with no list cut short.
        label: The field, or column number, that holds each point's label, if it has no usual name.
        task: Check a folder for this task. By default it follows from the data, as in train.
    """
    from pointweave import inspection

    report = inspection.inspect(path, label=label, task=task, progress=True)
    if json:
        print(dumps(report))
        return
    kinds = {"file": _describe_file, "folder": _describe_folder, "scenes": _describe_scenes, "model": _describe_model}
    describe = kinds[report["kind"]]
    for line in (*describe(report), "", *_describe_problems(report["problems"])):
        show(line)


def _first(items: Iterable[str], most: int) -> list[str]:
    items = list(items)
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more (--json lists all)"]


def _listing(names: Iterable[str]) -> str:
    return ", ".join(_first(names, _MOST_NAMES)) or "none"


def _counts(counts: dict[str, int]) -> str:
    return _listing(f"{name} ({count:,})" for name, count in counts.items())


def _describe_file(report: Findings) -> Iterator[str]:
    triangles = f", {counted(report['triangles'], 'triangle')}" if report["triangles"] else ""
    yield f"{report['path']}: {counted(report['points'], 'point')}{triangles}"
    if bounds := report["bounds"]:
        for axis, low, high in zip("XYZ", bounds["min"], bounds["max"], strict=True):
            yield f"{axis}: {low:.10g} to {high:.10g}, size {high - low:.4g}"
    if report["unit"] or report["points"] >= _SCENE_POINTS:
        density = f"; {report['density']:.3g} points a square metre" if report["density"] else ""
        yield f"Unit: {_unit(report['unit'])}{density}"
    yield f"Features: {_listing(report['features'])}"
    yield f"Other fields: {_listing(report['fields'])}"
    if labels := report["labels"]:
        unlabelled = f"; {labels['unlabelled']:,} unlabelled" if labels["unlabelled"] else ""
        yield f"Labels of {labels['on']}, from {labels['field']!r}: {_counts(labels['counts'])}{unlabelled}"
    else:
        yield "Labels: none" + (" (--label takes them from another field)" if report["fields"] else "")


def _describe_folder(report: Findings) -> Iterator[str]:
    yield f"{report['path']}: {counted(report['files'], 'file')}: {_counts(report['formats'])}"
    if report["up"]:
        release = f"the whole of {report['benchmark']}" if report["benchmark"] else "in an official layout, not whole"
        yield f"Release: {release}; {report['up'].upper()} up"
    yield f"Task: {report['task'] or 'none yet; see below'}"
    if 2 * report["meshes"] > report["clouds"]:
        yield "These are meshes, which show an object from all sides. For use on scans, train with --scanned."
    yield f"Splits: {_counts(report['splits'])}"
    if report["clouds"]:
        yield "Points: {min:,} to {max:,}, median {median:,.0f}".format(**report["points"])
        yield "Radius: {min:.4g} to {max:.4g}, median {median:.4g}".format(**report["radius"])
    for title, name in {"Features": "features", "Label fields": "label_fields", "Other fields": "fields"}.items():
        yield f"{title}: {_counts(report[name])}"
    if report["fields"] and not report["label_fields"]:
        yield "If one of those labels the points, name it with --label."
    if report["classes"]:
        rows = {
            name: [f"{count:,}" for count in (one["clouds"], *(one["splits"].get(s, 0) for s in report["splits"]))]
            + [f"{one['points']['median']:,.0f}", f"{one['radius']['median']:.4g}"]
            for name, one in report["classes"].items()
        }
        subject = "category" if report["parts"] else "class"
        yield from _table(subject, ["clouds", *report["splits"], "points", "radius"], rows)
    if report["parts"]:
        rows = {name: [f"{one['clouds']:,}", f"{one['share']:.1%}"] for name, one in report["parts"].items()}
        yield from _table("part, outside the test split", ["clouds", "share"], rows)


def _unit(metres: float | None) -> str:
    return f"{metres:.6g} m" if metres else "none declared, so a scene is taken to be in metres"


def _describe_scenes(report: Findings) -> Iterator[str]:
    tiles = report["tiles"]
    yield f"{report['path']}: {counted(report['files'], 'file')}"
    yield f"Task: scene, on a grid of {report['grid']:g} m"
    yield f"Unit: {'; '.join(dict.fromkeys(_unit(one['unit']) for one in tiles.values()))}"
    yield f"Features used by default: {_listing(report['features'])}"
    if report["unclassified"]:
        yield f"Class 1 is taken as: {report['unclassified']} (see --unclassified)"
    rows = {
        name: [
            f"{one['points']:,}",
            *(f"{side:.4g}" for side in one["extent"]),
            f"{one['density']:.3g}",
            f"{one['labelled']:.0%}",
        ]
        for name, one in tiles.items()
    }
    yield from _table("file", ["points", "x (m)", "y (m)", "z (m)", "per m²", "labelled"], rows)
    rows = {
        name: [str(one["label"]), f"{one['points']:,}", f"{one['share']:.1%}"]
        for name, one in report["classes"].items()
    }
    yield from _table("class, outside the test split", ["label", "points", "share"], rows)


def _table(subject: str, titles: list[str], rows: dict[str, list[str]]) -> list[str]:
    """Names come last, where their width cannot upset the columns."""
    lines = (
        "".join(f"{cell:>10}" for cell in cells) + f"  {name}" for name, cells in [(subject, titles), *rows.items()]
    )
    return ["", *_first(lines, _MOST_ROWS + 1)]


def _describe_model(report: Findings) -> Iterator[str]:
    settings = report["preprocessing"]
    yield f"{report['path']}: {report['network']} for {report['task']}, {counted(report['parameters'], 'parameter')}"
    if report["options"]:
        yield f"Options: {_listing(f'{name} {value}' for name, value in report['options'].items())}"
    yield f"Classes ({len(report['classes']):,}): {_listing(report['classes'])}"
    if report["categories"]:
        yield "Categories:"
        yield from _first((f"  {name}: {_listing(own)}" for name, own in report["categories"].items()), _MOST_ROWS)
    scale = "any unit" if settings["radius"] is None else "the training files' unit"
    if settings["grid"]:
        yield f"Input: {settings['up'].upper()} up, on a grid of {settings['grid']:g} m"
        yield f"Features: {_listing([*settings['features'], *settings['fields']])}"
    else:
        yield f"Input: {settings['up'].upper()} up, in {scale}; {counted(settings['points'], 'point')} at once"
        yield f"Features that files must hold: {_listing(settings['features'])}"
    if derived := [title for name, title in _DERIVED.items() if settings[name]]:
        yield f"Worked out from the points: {_listing(derived)}"
    yield f"Trained on {counted(report['trained_on'], 'cloud')}, with rotation: {report['recipe'].get('rotation')}"
    if report["validation"]:
        yield f"Validation at epoch {report['epoch']}, {summarise(report['validation'])}"
    if report["test"]:
        yield f"Test, {summarise(report['test'])}"
    if report["terms"]:
        yield f"Terms: {report['terms']}"


def _describe_problems(problems: list[Findings]) -> Iterator[str]:
    yield f"{counted(len(problems), 'problem')}:" if problems else "No problems found."
    for problem in problems:
        yield f"- {problem['message']}"
        yield from (f"    {line}" for line in _first(problem["details"], _MOST_CASES))
