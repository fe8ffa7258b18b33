"""`pointweave export`."""

from pathlib import Path

from pointweave import terminal


def export(
    model: Path, file: Path, /, *, overwrite: bool = False, unfamiliar: bool = False, portable: bool = False
) -> None:
    """Write a model as one ONNX file, which takes raw points and needs no Python, and check it against predict.

    Args:
        model: A run folder, a model file, or the name of shipped weights.
        file: The .onnx file to write.
        overwrite: Replace that file if it exists.
        unfamiliar: Give a classifier's file a second output, which flags clouds unlike all that it learnt.
        portable: For OpenVINO, browsers and other engines: take a fixed number of points in float32, with no loops.
    """
    from pointweave.model import load

    terminal.say(load(model, device="cpu").export(file, overwrite=overwrite, unfamiliar=unfamiliar, portable=portable))
    terminal.show(file)
