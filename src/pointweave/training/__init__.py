"""Training a model on a data folder or a benchmark."""

import os
from pathlib import Path
from typing import Any

from pointweave.config import Recipe
from pointweave.config.named import read_recipe
from pointweave.data.dataset import Data, Dataset, name_of, parse_source
from pointweave.inference.inputs import PathLike
from pointweave.model import Model, load, model_of
from pointweave.models.registry import options_of
from pointweave.training.job import TrainingJob
from pointweave.training.launch import launch


def default_folder(data: Data) -> Path:
    if isinstance(data, Dataset):
        return Path("runs", data.name)
    return Path("runs", name_of(*parse_source(data)))


def train(
    data: Data,
    *,
    out: PathLike | None = None,
    recipe: PathLike | None = None,
    resume: bool = False,
    device: str | None = None,
    devices: int = 1,
    overwrite: bool = False,
    skip_bad: bool = False,
    tensorboard: bool = False,
    temp_dir: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Train a model for objects or scenes on a folder, a file or a benchmark, and return it as `load(out)` would.

    `settings` are the fields of `config.Recipe`, and override those of `recipe`, a name or a TOML file.
    Other keywords go to the network that `model` names.
    `out` is `runs/<the data's name>` by default. A run that is there goes on if `resume`, and goes if `overwrite`.
    `devices` trains in that many processes on this machine: one for each GPU, or sharing the CPU.
    `temp_dir` holds scenes while they are trained on.
    """
    own = {name: settings.pop(name) for name in list(settings) if name not in Recipe.model_fields}
    if own and settings.get("model") and own.keys() <= options_of(settings["model"]).keys():
        own = {"option": own}
    settings |= own
    job = TrainingJob(
        data, read_recipe(recipe, **settings).given(), device, skip_bad, progress, Path(temp_dir) if temp_dir else None
    )
    folder = os.fspath(default_folder(data) if out is None else out)
    options: dict[str, Any] = {"out": folder, "resume": resume, "overwrite": overwrite, "tensorboard": tensorboard}
    if devices == 1:
        return model_of(job.train(**options))
    launch(job, devices, options)
    return load(folder, device=device)
