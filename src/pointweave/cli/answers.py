"""What `predict` makes of each file, whichever kind of model it has."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pointweave.errors import PointweaveError
from pointweave.inference.files import find_files
from pointweave.inference.instances import FoundObject, ObjectsPrediction
from pointweave.inference.outputs import Outputs
from pointweave.model import Model
from pointweave.report.records import Case
from pointweave.tasks.classes import ClassPrediction
from pointweave.terminal import counted, track

type Record = dict[str, Any]


class Answer(NamedTuple):
    record: Record  # Its line of JSON, but for the file's name.
    text: str
    case: Case | None = None
    objects: Sequence[tuple[Record, Case | None]] = ()  # Under --by.


type Answers = Iterator[tuple[Path, Answer | PointweaveError]]


def of_scenes(model: Any, paths: tuple[Path, ...], out: Path, **options: Any) -> Answers:
    for file, result in model.predict_files(paths, out, progress=True, **options):
        if isinstance(result, PointweaveError):
            yield file, result
        else:
            text = f"{result.output}{' (finished before)' if result.was_finished else ''}"
            yield file, Answer({"output": str(result.output)}, text, result.case)


def of_objects(
    model: Model,
    paths: tuple[Path, ...],
    out: Path,
    *,
    format: str | None,
    colour: bool,
    overwrite: bool,
    by: str | None,
    no_object: str | None,
    **options: Any,
) -> Answers:
    files, problems = find_files(paths, out)
    outputs = Outputs(out, files, format, overwrite)
    yield from problems.items()

    def answer(file: Path, result: Any) -> Answer:
        if isinstance(result, ClassPrediction):
            text = f"{result.label} ({result.confidence:.2f}){', but unfamiliar' if result.unfamiliar else ''}"
            return Answer(_record_of(result), text, result.case)
        with outputs.claim(file) as output:
            result.save(output, colour=colour)
        if not isinstance(result, ObjectsPrediction):
            return Answer({"output": str(output)}, str(output), result.case)
        objects = [(_record_of_object(one), one.prediction.case) for one in result.objects]
        record = {"output": str(output), "objects": [own for own, _ in objects]}
        return Answer(record, f"{output} ({counted(len(objects), 'object')})", objects=objects)

    # On a terminal, the results themselves show the progress.
    sources = track(list(files), "Predicting", len(files) > 1 and not sys.stdout.isatty())
    for file, result in ((file, None) for file in sources) if by else model.predict_each(sources, **options):
        try:
            found = model.predict_objects(file, by, no_object=no_object, **options) if by else result
            yield file, found if isinstance(found, PointweaveError) else answer(file, found)
        except PointweaveError as error:
            yield file, error


def _record_of(result: ClassPrediction) -> Record:
    return {"label": result.label, "confidence": result.confidence, "unfamiliar": result.unfamiliar}


def _record_of_object(one: FoundObject) -> Record:
    answer = one.prediction
    record = _record_of(answer) if isinstance(answer, ClassPrediction) else {"confidence": answer.case.confidence}
    box = zip(["x", "y", "z", "size_x", "size_y", "size_z"], [*one.centre.tolist(), *one.size.tolist()], strict=True)
    return {"id": one.id, **record, "points": len(one.rows), **{name: round(value, 8) for name, value in box}}
