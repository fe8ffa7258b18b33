"""Which clouds are worth a person's time: to label, or to check."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.config.terms import OUTPUT_FOLDER
from pointweave.data.bad_files import collecting, report_bad_files
from pointweave.data.dataset import Data, open_dataset
from pointweave.data.folders import Entry
from pointweave.errors import PointweaveError
from pointweave.inference.files import find_files
from pointweave.inference.inputs import PathLike
from pointweave.model import Model, load
from pointweave.suggestion.choosing import doubtful, representatives
from pointweave.terminal import counted, say, track

_MOST_CANDIDATES = 5_000  # Choosing compares every pair.


def suggest(
    unlabelled: PathLike | None = None,
    *,
    labelled: Data | None = None,
    model: PathLike | Model = "modelnet40",
    count: int = 10,
    up: str | None = None,
    device: str | None = None,
    skip_bad: bool = False,
    progress: bool = True,
) -> dict[str, list[dict[str, Any]]]:
    """Up to `count` clouds `to_label` from a folder, and as many `to_check` from a data set of classes.

    Those to label complete what is labelled already. `model` gives the features by which clouds are alike.
    """
    if unlabelled is None and labelled is None:
        raise PointweaveError("nothing to choose from: give a folder of unlabelled clouds, --labelled DATA, or both")
    if count < 1:
        raise PointweaveError("--count must be 1 or more")
    known = [] if labelled is None else _with_classes(labelled)
    candidates = [] if unlabelled is None else _candidates(Path(unlabelled), known, progress)
    loaded = model if isinstance(model, Model) else load(model, device=device)
    if loaded.task == "scene" or loaded.categories:
        raise PointweaveError("--model must be one of single objects that needs no category, such as a classifier")
    features: dict[Entry, np.ndarray] = {}
    problems: list[str] = []
    for entry in track(known + candidates, "Reading", progress):
        with collecting(problems):
            features[entry] = _features_of(entry, loaded, up)
    report_bad_files(problems, skip=skip_bad and bool(features))
    known, candidates = ([entry for entry in own if entry in features] for own in (known, candidates))
    table = np.stack(list(features.values()))
    picks = representatives(table, len(known), count)
    doubts = doubtful(table[: len(known)], [str(entry.group) for entry in known])[:count]
    return {
        "to_label": [{"file": candidates[place].name, "stands_for": size} for place, size in picks],
        "to_check": [
            {"file": known[place].name, "label": known[place].group, "looks_like": name} for place, name in doubts
        ],
    }


def _features_of(entry: Entry, model: Model, up: str | None) -> np.ndarray:
    cloud = entry.read()
    try:
        return model.embed(cloud, up=up).shape
    except PointweaveError as error:
        raise PointweaveError(f"{entry.name}: {str(error).removeprefix('the array: ')}") from error


def _with_classes(data: Data) -> list[Entry]:
    dataset = open_dataset(data)
    if not all(entry.group for entry in dataset.entries):
        raise PointweaveError(f"{dataset.root}: --labelled needs a folder for each class, or a table of classes")
    return dataset.entries


def _candidates(folder: Path, known: Iterable[Entry], speaks: bool) -> list[Entry]:
    files, problems = find_files((folder,), Path(OUTPUT_FOLDER))
    for problem in problems.values():
        raise problem
    taken = {os.path.realpath(entry.path) for entry in known}
    entries = [Entry(file, None, None) for file in files if os.path.realpath(file) not in taken]
    if len(entries) <= _MOST_CANDIDATES:
        return entries
    if speaks:
        say(f"Choosing among a random {_MOST_CANDIDATES:,} of {counted(len(entries), 'file')}.")
    return [entries[i] for i in sorted(np.random.default_rng(0).choice(len(entries), _MOST_CANDIDATES, replace=False))]
