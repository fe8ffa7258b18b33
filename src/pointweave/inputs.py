"""What users may give a model: a path, an array or a `Cloud`."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pointweave.data.folders import split_of
from pointweave.data.preprocessing import Prepared, prepare
from pointweave.io import Cloud, read
from pointweave.prediction import Job, Predictor

PathLike = str | os.PathLike[str]
Source = PathLike | np.ndarray | torch.Tensor | Cloud


class Input(NamedTuple):
    source: Source
    name: str
    prepared: Prepared
    cloud: Cloud


def is_one(source: object) -> bool:
    return isinstance(source, str | os.PathLike | np.ndarray | torch.Tensor | Cloud)


def open_job(source: Source, predictor: Predictor, category: str | None) -> Job[Input]:
    cloud, name, folder = _open(source)
    prepared = prepare(cloud, predictor.settings, name)
    chosen = predictor.task.choose_category(category, folder, name)
    return Job(prepared.pool, prepared.radius, chosen, Input(source, name, prepared, cloud), len(cloud.points))


def _open(source: Source) -> tuple[Cloud, str, str | None]:
    """The cloud, its name for messages, and the folder that may name its category."""
    if isinstance(source, str | os.PathLike):
        folders = Path(source).absolute().parent.parts[-2:]
        folder = folders[0] if split_of(folders[-1]) else folders[-1]
        return read(Path(source)), os.fspath(source), unicodedata.normalize("NFC", folder)
    if isinstance(source, torch.Tensor):
        source = source.cpu().double().numpy(force=True)  # Apple's GPU has no float64.
    return source if isinstance(source, Cloud) else Cloud.from_array(source), "the array", None
