"""`pointweave predict`."""

import sys
from json import dumps
from pathlib import Path

from pointweave.config.terms import OUTPUT_FOLDER, Axis, Precision
from pointweave.errors import PointweaveError
from pointweave.terminal import counted, say, show, silence, track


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
) -> int:
    """Name each file's class, or write it back with a label for each point.

    Args:
        model: A run folder, a model file, or the name of shipped weights.
        paths: Files, or folders of them.
        out: The folder for a segmenter's files, each named <input>_labelled. By default predictions.
        category: The objects' category, for a segmenter that has them. By default the name of each file's folder.
        json: Print one JSON object for each file.
        up: The files' up axis, if it differs from the training data's.
        format: ply, las, laz, pcd, csv or npy. By default the input's own, where that can hold labels.
        colour: Also colour the points by their label.
        overwrite: Replace earlier outputs, in place of numbering the new ones. No other file is replaced.
        report: Also write a page, such as report.html, that lists every file and draws the least sure.
        votes: Average this many passes, each on other points and a little stretched.
        multi_scale: Average passes at sizes from 0.8 to 1.2, as the CT-block paper does.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
        precision: bf16 is faster on hardware that has it.
    """
    if not paths:
        raise PointweaveError("nothing to predict: give files or folders after the model")
    from pointweave.cli.files import Outputs, find_files
    from pointweave.model import load
    from pointweave.report.predictions import PredictionPage
    from pointweave.tasks import TASKS
    from pointweave.tasks.classes import ClassPrediction
    from pointweave.tasks.parts import PartPrediction

    loaded = load(model, device=device, precision=precision)
    if not TASKS[loaded.task].sampler.per_point and (out or format or colour):
        raise PointweaveError(
            "--out, --format and --colour are for a segmenter's files, and a classifier writes none. "
            "To keep its answers, give --json > answers.jsonl"
        )
    out = out or Path(OUTPUT_FOLDER)
    files, problems = find_files(paths, out)
    outputs = Outputs(out, files, format, overwrite)
    page = PredictionPage(loaded.card, report) if report else None
    for problem in problems:
        say(f"Error: {problem}")
        if page:
            page.add(str(problem).partition(": ")[0], problem)
    # On a terminal, the results themselves show the progress.
    sources = track(list(files), "Predicting", len(files) > 1 and not sys.stdout.isatty())
    results = loaded.predict_each(sources, category=category, up=up, votes=votes, multi_scale=multi_scale)
    for file, result in results:
        try:
            if isinstance(result, PointweaveError):
                raise result
            if isinstance(result, ClassPrediction):
                record = {"label": result.label, "confidence": result.confidence}
                text = f"{result.label} ({result.confidence:.2f})"
            elif isinstance(result, PartPrediction):
                with outputs.claim(file) as output:
                    result.save(output, colour=colour)
                record = {"output": str(output)}
                text = str(output)
        except PointweaveError as error:
            problems.append(error)
            say(f"Error: {error}")
            if page:
                page.add(file, error)
        else:
            if page:
                page.add(file, result.case, output=record.get("output"))
            try:
                show(dumps({"file": str(file)} | record) if json else f"{file}: {text}")
            except BrokenPipeError:
                if isinstance(result, ClassPrediction) and not report:
                    raise
                silence(sys.stdout)  # The files are wanted, though their names are no longer read.
    if page:
        page.write()
    if len(problems) > 1:
        say(f"{counted(len(problems), 'input')} failed.")
    return 1 if problems else 0
