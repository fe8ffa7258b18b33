"""`pointweave demo`."""

from pathlib import Path
from shlex import join

from pointweave.errors import PointweaveError, blaming
from pointweave.terminal import say

_MARKER = ".pointweave-demo"


def demo(*, out: Path = Path("pointweave-demo"), shapes: int = 24, epochs: int = 6) -> int:
    """Generate shapes and villages, train and score a model for each task, and label files. Needs no network.

    Args:
        out: A folder for the data, the runs and the labelled file. An earlier demo there is replaced.
        shapes: Training objects of each kind.
        epochs: Passes over them.
    """
    from pointweave.cli import main
    from pointweave.data.landscapes import write_landscapes
    from pointweave.data.shapes import write_shapes

    if shapes < 1:
        raise PointweaveError("--shapes must be 1 or more")
    data, classifier, segmenter = out / "shapes", out / "classifier", out / "segmenter"
    survey, surveyor = out / "survey", out / "scene"
    with blaming(out):
        if out.exists() and any(out.iterdir()) and not (out / _MARKER).exists():
            raise PointweaveError(f"{out}: holds files that are no demo's; choose another --out")
        say(f"Generating airplanes, chairs, lamps, mugs and tables in {data}")
        out.mkdir(parents=True, exist_ok=True)
        (out / _MARKER).touch()
        write_shapes(data, {"train": shapes, "test": -(-shapes // 3)})
        say(f"Generating airborne scans of two villages in {survey}")
        write_landscapes(survey, side=32 * min(1 + shapes // 8, 4))
    say("The first run on a machine also compiles the kernels, which takes about half a minute.")
    example = data / "test" / "chair" / "chair_000.ply"
    short = ["--epochs", epochs, "--points", 256, "--overwrite"]
    commands: list[list[object]] = [
        ["train", data, "--task", "classification", "--model", "tcenet", "--out", classifier, *short],
        ["eval", classifier, data],
        ["predict", classifier, example],
        ["train", data, "--task", "segmentation", "--model", "ctnet", "--out", segmenter, *short],
        ["eval", segmenter, data],
        ["predict", segmenter, example, "--out", out, "--colour", "--overwrite"],
        [
            "train",
            survey,
            "--task",
            "scene",
            "--out",
            surveyor,
            "--epochs",
            2 * epochs,
            "--points",
            4096,
            "--overwrite",
        ],
        ["eval", surveyor, survey],
        ["predict", surveyor, survey / "test" / "village.laz", "--out", out, "--overwrite"],
    ]
    for command in commands:
        arguments = list(map(str, command))
        say(f"\n$ pointweave {join(arguments)}")
        if status := main(arguments):
            return status
    say(f"\nOpen report.html of {segmenter} or {surveyor} in a browser. Next: pointweave train YOUR_FOLDER")
    return 0
