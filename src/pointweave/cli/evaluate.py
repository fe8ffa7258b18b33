"""`pointweave eval`."""

from json import dumps
from pathlib import Path

from pointweave.config.terms import Axis, Precision
from pointweave.terminal import counted, say


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    json: bool = False,
    report: Path | None = None,
    robustness: bool = False,
    category: str | None = None,
    up: Axis | None = None,
    label: str | None = None,
    by: str | None = None,
    no_object: str | None = None,
    classes: Path | None = None,
    points: int | None = None,
    votes: int = 1,
    multi_scale: bool = False,
    skip_bad: bool = False,
    temp_dir: Path | None = None,
    device: str | None = None,
    precision: Precision = "fp32",
) -> None:
    """Score a model on labelled clouds that it was not trained on.

    Args:
        model: A run folder, a model file, or the name of shipped weights.
        data: A data folder or a benchmark's name. Its test split is scored, or all of it if it has no splits.
        json: Print one JSON object.
        report: Also write a page, such as report.html, with the scores and the worst cases.
        robustness: Also score sparser, noisier, rotated, cropped, cluttered and one-sided copies. It takes 62 passes.
        category: The objects' category, for a segmenter that has them. By default the name of each one's folder.
        up: The files' up axis, if it differs from the training data's.
        label: The field, or column number, that holds each point's label, if it has no usual name.
        by: A field of ids, such as treeID. The points of each id are scored as one object.
        no_object: With --by: an id that stands for no object, such as 0.
        classes: With --by: a table of ids and their classes. By default an object's class is its commonest label.
        points: Show the network this many points, in place of as many as it was trained with.
        votes: Average this many passes, each on other points and a little stretched.
        multi_scale: Average passes at sizes from 0.8 to 1.2, as the CT-block paper does.
        skip_bad: Go on without the files that cannot be scored.
        temp_dir: The folder that holds scenes while they are scored. By default the system's.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
        precision: bf16 is faster on hardware that has it.
    """
    from pointweave.cli.scores import describe_scores
    from pointweave.model import load

    loaded = load(model, device=device, precision=precision)
    scores = loaded.evaluate(
        data,
        category=category,
        up=up,
        label=label,
        by=by,
        no_object=no_object,
        classes=classes,
        points=points,
        votes=votes,
        multi_scale=multi_scale,
        robustness=robustness,
        report=report,
        skip_bad=skip_bad,
        temp_dir=temp_dir,
    )
    if json:
        print(dumps(scores))
    else:
        describe_scores(scores)
    if scores["left_out_as_trained_on"]:
        unit, place = ("point", "on land that") if loaded.task == "scene" else ("cloud", "that")
        say(f"Left out {counted(scores['left_out_as_trained_on'], unit)} {place} the model was trained on.")
    if scores["chose_checkpoint"]:
        say(f"{scores['chose_checkpoint']:,} of those scored chose the checkpoint, so the score may be a little high.")
