"""`pointweave eval`."""

from json import dumps
from pathlib import Path

from pointweave.config import Axis, Precision
from pointweave.terminal import counted, say


def evaluate(
    model: Path,
    data: Path,
    /,
    *,
    json: bool = False,
    category: str | None = None,
    up: Axis | None = None,
    label: str | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    precision: Precision = "fp32",
) -> None:
    """Score a model on labelled clouds that it was not trained on.

    Args:
        model: A run folder or a model file.
        data: A data folder. Its test split is scored, or all of it if it has no splits.
        json: Print one JSON object.
        category: The objects' category, for a segmenter that has them. By default the name of each one's folder.
        up: The files' up axis, if it differs from the training data's.
        label: The field, or column number, that holds each point's label, if it has no usual name.
        skip_bad: Go on without the files that cannot be scored.
        device: cpu, cuda, cuda:1 and so on. By default CUDA where there is one.
        precision: bf16 is faster on hardware that has it.
    """
    from pointweave.cli.scores import describe_scores
    from pointweave.model import load

    loaded = load(model, device=device, precision=precision)
    scores = loaded.evaluate(data, category=category, up=up, label=label, skip_bad=skip_bad)
    if json:
        print(dumps(scores))
    else:
        describe_scores(scores)
    if scores["left_out_as_trained_on"]:
        say(f"Left out {counted(scores['left_out_as_trained_on'], 'cloud')} that the model was trained on.")
    if scores["chose_checkpoint"]:
        say(f"{scores['chose_checkpoint']:,} of those scored chose the checkpoint, so the score may be a little high.")
