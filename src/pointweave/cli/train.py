"""`pointweave train`."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pointweave.config import Recipe


def train(
    data: str,
    /,
    *,
    out: Path | None = None,
    settings: Annotated[Recipe | None, Parameter(name="*", group="Recipe", negative=None)] = None,
    recipe: str | None = None,
    resume: bool = False,
    device: str | None = None,
    devices: int = 1,
    overwrite: bool = False,
    skip_bad: bool = False,
    tensorboard: bool = False,
    temp_dir: Path | None = None,
) -> None:
    """Train a model that classifies objects, segments them into parts, or labels whole scenes.

    Args:
        data: A sub-folder for each class, or files with a label for each point. Or one scene, one HDF5 or NPZ file
            of many clouds, or a benchmark's name.
        out: The run folder. By default runs/<the data folder's name>.
        recipe: fast, a paper's (such as ct-modelnet40), or a TOML file of the settings below. Options override it.
        resume: Go on with the run in the run folder, or start it if there is none.
        device: cpu, cuda, cuda:1, mps and so on. By default a GPU where there is one.
        devices: Train in this many processes: one for each GPU, or sharing the CPU.
        overwrite: Replace a run that is already in the run folder.
        skip_bad: Go on without the files that cannot be read.
        tensorboard: Also log the curves for TensorBoard, in the run folder.
        temp_dir: The folder that holds scenes while they are trained on. By default the system's.
    """
    from pointweave import training
    from pointweave.cli.scores import describe_run

    out = out or training.default_folder(data)
    given = settings.given() if settings else {}
    model = training.train(
        data,
        out=out,
        recipe=recipe,
        resume=resume,
        device=device,
        devices=devices,
        overwrite=overwrite,
        skip_bad=skip_bad,
        tensorboard=tensorboard,
        temp_dir=temp_dir,
        **given,
    )
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, every process gets here.
        describe_run(model.card, out)
