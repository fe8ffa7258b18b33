"""Training a model on a data folder."""

import os
from pathlib import Path
from typing import Any

from pointweave.config import read_recipe
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import open_dataset
from pointweave.data.samples import Store
from pointweave.devices import choose_device
from pointweave.errors import PointweaveError
from pointweave.model import Model, load
from pointweave.models import network_factory
from pointweave.terminal import say, track
from pointweave.training.loop import fit
from pointweave.training.plan import describe, make_plan, reading_settings
from pointweave.training.run import Run, default_folder


def train(
    data: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    recipe: str | os.PathLike[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Train a classifier or a part segmenter on the folder `data`, and return it as `load(out)` would.

    `settings` are the fields of `config.Recipe`, and override those in the TOML file `recipe`.
    `out` is `runs/<the folder's name>` by default, and a run that is already there is kept unless `overwrite`.
    """
    root, asked = Path(data), read_recipe(None if recipe is None else Path(recipe), **settings)
    network_factory(asked.model, asked.task or "classification")  # A wrong name should not wait for the files.
    chosen_device = choose_device(device)
    dataset = open_dataset(data, progress=progress)
    entries = [entry for entry in dataset.entries if entry.split != "test"]
    if all(entry.split == "val" for entry in entries):
        raise PointweaveError(f"{root}: has no training files, only validation or test ones")
    run = Run(default_folder(root) if out is None else Path(out), overwrite)
    with Store(dataset, reading_settings(asked), asked.label) as store:
        samples, problems = store.load(track(entries, "Reading", progress))
        report_bad_files(problems, skip=skip_bad and bool(samples))
        plan = make_plan(asked, samples, dataset, chosen_device)
        with run.claimed(plan.recipe):
            if progress:
                say(describe(plan))
            fit(plan, store, run, progress)
    return load(run.folder, device=device)
