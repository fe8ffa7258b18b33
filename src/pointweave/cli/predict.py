"""`pointweave predict`."""

import sys
from collections.abc import Iterator
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from cyclopts import Parameter

from pointweave.config.terms import OUTPUT_FOLDER, Axis, Precision
from pointweave.errors import PointweaveError
from pointweave.terminal import counted, say, show, silence, track

if TYPE_CHECKING:
    from pointweave.model import Model
    from pointweave.report.records import Case

_SCENES = Parameter(group="Scenes")


class _Answer(NamedTuple):
    record: dict[str, Any]
    text: str
    case: "Case | None"


type _Answers = Iterator[tuple[Path, _Answer | PointweaveError]]


def predict(
    model: Path,
    /,
    *paths: Path,
    out: Path | None = None,
    category: str | None = None,
    json: bool = False,
    up: Axis | None = None,
    format: str | None = None,
    colour: bool = False,
    overwrite: bool = False,
    report: Path | None = None,
    votes: int = 1,
    multi_scale: bool = False,
    device: str | None = None,
    precision: Precision = "fp32",
    keep: Annotated[str | None, _SCENES] = None,
    only_unclassified: Annotated[bool, _SCENES] = False,
    ids: Annotated[str | None, _SCENES] = None,
    temp_dir: Annotated[Path | None, _SCENES] = None,
    scheduler: Annotated[str | None, _SCENES] = None,
) -> int:
    """Name each file's class, or write it back with a label for each point.

    Args:
        model: A run folder, a model file, or the name of shipped weights.
        paths: Files, or folders of them.
        out: The folder for the labelled files, each named <input>_labelled. By default predictions.
        category: The objects' category, for a segmenter that has them. By default the name of each file's folder.
        json: Print one JSON object for each file.
        up: The files' up axis, if it differs from the training data's.
        format: ply, las, laz, pcd, csv or npy. By default the input's own, where that can hold labels.
        colour: Also colour the points by their label.
        overwrite: Replace earlier outputs, in place of numbering the new ones. No other file is replaced.
        report: Also write a page, such as report.html, that lists every file and draws the least sure.
        votes: Average this many passes, each on other points and a little stretched, or on a scene turned another way.
        multi_scale: Average passes at sizes from 0.8 to 1.2, as the CT-block paper does.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
        precision: bf16 is faster on hardware that has it.
        keep: Classes of the input that stay as they are, by id or name, such as water,17.
        only_unclassified: Label only the points that have no class yet: in LAS, those of class 0 or 1.
        ids: What to write for some of the model's classes, such as pole=64,wire=14.
        temp_dir: The folder for temporary files, which take up to 100 bytes a point. By default --out.
        scheduler: The address of a dask scheduler, or its file. Its workers must see the files at the same paths.
    """
    if not paths:
        raise PointweaveError("nothing to predict: give files or folders after the model")
    from pointweave.model import load
    from pointweave.report.predictions import PredictionPage

    loaded = load(model, device="cpu" if scheduler else device, precision=precision)
    if loaded.task == "classification" and (out or format or colour):
        raise PointweaveError(
            "--out, --format and --colour are for a segmenter's files, and a classifier writes none. "
            "To keep its answers, give --json > answers.jsonl"
        )
    page = PredictionPage(loaded.card, report) if report else None
    common = {"format": format, "colour": colour, "overwrite": overwrite, "up": up, "votes": votes}
    of_objects = {"category": category, "multi_scale": multi_scale}
    of_scenes = {"keep": _listed(keep), "only_unclassified": only_unclassified, "ids": _ids(ids)}
    of_scenes |= {"temp_dir": temp_dir, "scheduler": scheduler}
    out = out or Path(OUTPUT_FOLDER)
    if loaded.task == "scene":
        _refuse(of_objects, "single objects")
        answers = _of_scenes(loaded, paths, out, **common, **of_scenes, device=device, draw=bool(page))
    else:
        _refuse(of_scenes, "scenes")
        answers = _of_objects(loaded, paths, out, **common, **of_objects)  # type: ignore[arg-type]
    failures = 0
    for file, answer in answers:
        if isinstance(answer, PointweaveError):
            failures += 1
            say(f"Error: {answer}")
            if page:
                page.add(file, answer)
            continue
        if page:
            page.add(file, answer.case, output=answer.record.get("output"))
        try:
            show(dumps({"file": str(file)} | answer.record) if json else f"{file}: {answer.text}")
        except BrokenPipeError:
            if loaded.task == "classification" and not report:
                raise
            silence(sys.stdout)  # The files are wanted, though their names are no longer read.
    if page:
        page.write()
    if failures > 1:
        say(f"{counted(failures, 'input')} failed.")
    return 1 if failures else 0


def _listed(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def _ids(text: str | None) -> dict[str, int]:
    pairs = [item.rpartition("=") for item in _listed(text)]
    if any(not name or not id_.strip().isdecimal() for name, _, id_ in pairs):
        raise PointweaveError(f"--ids should give a number to each name, as in pole=64,wire=14, not {text!r}")
    return {name.strip(): int(id_) for name, _, id_ in pairs}


def _refuse(options: dict[str, Any], kind: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise PointweaveError(f"--{given[0].replace('_', '-')} is only for models of {kind}")


def _of_scenes(model: Any, paths: tuple[Path, ...], out: Path, **options: Any) -> _Answers:
    for file, result in model.predict_files(paths, out, progress=True, **options):
        if isinstance(result, PointweaveError):
            yield file, result
        else:
            text = f"{result.output}{' (finished before)' if result.was_finished else ''}"
            yield file, _Answer({"output": str(result.output)}, text, result.case)


def _of_objects(
    model: "Model",
    paths: tuple[Path, ...],
    out: Path,
    format: str | None,
    colour: bool,
    overwrite: bool,
    **options: Any,
) -> _Answers:
    from pointweave.inference.files import Outputs, find_files
    from pointweave.tasks.classes import ClassPrediction
    from pointweave.tasks.parts import PartPrediction

    files, problems = find_files(paths, out)
    outputs = Outputs(out, files, format, overwrite)
    yield from problems.items()
    # On a terminal, the results themselves show the progress.
    sources = track(list(files), "Predicting", len(files) > 1 and not sys.stdout.isatty())
    for file, result in model.predict_each(sources, **options):
        if isinstance(result, PointweaveError):
            yield file, result
        elif isinstance(result, ClassPrediction):
            record = {"label": result.label, "confidence": result.confidence}
            yield file, _Answer(record, f"{result.label} ({result.confidence:.2f})", result.case)
        elif isinstance(result, PartPrediction):
            try:
                with outputs.claim(file) as output:
                    result.save(output, colour=colour)
            except PointweaveError as error:
                yield file, error
            else:
                yield file, _Answer({"output": str(output)}, str(output), result.case)
