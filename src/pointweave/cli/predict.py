"""`pointweave predict`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from pointweave.config.terms import OUTPUT_FOLDER, Axis, Precision
from pointweave.errors import PointweaveError
from pointweave.terminal import counted, say, show, silence

if TYPE_CHECKING:
    from pointweave.cli.answers import Answer
    from pointweave.report.predictions import PredictionPage

_SCENES = Parameter(group="Scenes")
_STANDARD_INPUT = Path("-")


def predict(
    model: Path,
    /,
    *paths: Path,
    out: Path | None = None,
    category: str | None = None,
    json: bool = False,
    table: Path | None = None,
    by: str | None = None,
    no_object: str | None = None,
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
        paths: Files, or folders of them. - reads one path a line from standard input, and answers each at once.
        out: The folder for the labelled files, each named <input>_labelled. By default predictions.
        category: The objects' category, for a segmenter that has them. By default the name of each file's folder.
        json: Print one JSON object for each file.
        table: Also write a .csv file with a row for each file, or with --by for each object.
        by: A field of ids, such as treeID. The points of each id are one object, and all get its answer.
        no_object: With --by: an id that stands for no object, such as 0.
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
    if (is_piped := _STANDARD_INPUT in paths) and len(paths) > 1:
        raise PointweaveError("give either paths or -, which reads them from standard input")
    from pointweave.cli import answers
    from pointweave.cli.table import AnswerTable
    from pointweave.io.instances import By
    from pointweave.model import load
    from pointweave.report.predictions import PredictionPage

    loaded = load(model, device="cpu" if scheduler else device, precision=precision)
    writes_files = By.asked(by, no_object) is not None or loaded.task != "classification"
    if not writes_files and (out or format or colour):
        raise PointweaveError(
            "--out, --format and --colour are for a segmenter's files, and a classifier writes none. "
            "To keep its answers, give --table answers.csv"
        )
    page = PredictionPage(loaded.card, report) if report else None
    sheet = AnswerTable(table, overwrite) if table else None
    common = {"format": format, "colour": colour, "overwrite": overwrite, "up": up, "votes": votes}
    of_objects = {"category": category, "multi_scale": multi_scale, "by": by, "no_object": no_object}
    of_scenes = {"keep": _listed(keep), "only_unclassified": only_unclassified, "ids": _ids(ids)}
    of_scenes |= {"temp_dir": temp_dir, "scheduler": scheduler}
    answer_all: Callable[..., answers.Answers]
    if loaded.task == "scene":
        _refuse(of_objects, "single objects")
        answer_all = partial(answers.of_scenes, **of_scenes, device=device, draw=bool(page))  # type: ignore[arg-type]
    else:
        _refuse(of_scenes, "scenes")
        answer_all = partial(answers.of_objects, **of_objects)  # type: ignore[arg-type]
    rounds = _piped_paths() if is_piped else [paths]
    failures = 0
    with suppress(*[KeyboardInterrupt] if is_piped else []):  # It is the usual end of a camera's loop.
        for file, answer in chain.from_iterable(
            answer_all(loaded, own, out or Path(OUTPUT_FOLDER), **common) for own in rounds
        ):
            if page:
                _add_to(page, file, answer)
            if sheet:
                sheet.rows += _rows_of(file, answer)
            if isinstance(answer, PointweaveError):
                failures += 1
                say(f"Error: {answer}")
                if not is_piped:
                    continue
            try:
                show(_line(file, answer, json))
            except BrokenPipeError:
                if not (writes_files or page or sheet):
                    raise
                silence(sys.stdout)  # The files are wanted, though their names are no longer read.
    if sheet and sheet.rows:
        sheet.write()
    if page:
        page.write()
    if failures > 1:
        say(f"{counted(failures, 'input')} failed.")
    return 1 if failures else 0


def _piped_paths() -> Iterator[tuple[Path]]:
    for line in sys.stdin.buffer:
        if name := os.fsdecode(line).removeprefix("\ufeff").rstrip("\r\n"):
            yield (Path(name),)


def _line(file: Path, answer: "Answer | PointweaveError", json: bool) -> str:
    if isinstance(answer, PointweaveError):
        return dumps({"file": str(file), "error": str(answer)}) if json else f"{file}: failed"
    return dumps({"file": str(file)} | answer.record) if json else f"{file}: {answer.text}"


def _rows_of(file: Path, answer: "Answer | PointweaveError") -> list[dict[str, Any]]:
    if isinstance(answer, PointweaveError):
        return [{"file": str(file), "error": str(answer)}]
    return [{"file": str(file)} | record for record in answer.record.get("objects", [answer.record])]


def _add_to(page: "PredictionPage", file: Path, answer: "Answer | PointweaveError") -> None:
    if isinstance(answer, PointweaveError):
        page.add(file, answer)
        return
    cases = [(f"{file}{os.sep}{record['id']}", case) for record, case in answer.objects]
    for name, case in cases or [(str(file), answer.case)]:
        page.add(name, case, output=answer.record.get("output"))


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
