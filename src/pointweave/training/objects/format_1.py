"""Resuming a run of format 1, whose state does not name its split, and knows each file by its subset."""

import zlib
from typing import Any

import numpy as np
import torch

from pointweave.config import Preprocessing, Recipe
from pointweave.config.terms import LAS_NOISE, LAS_UNCLASSIFIED
from pointweave.data.dataset import Dataset
from pointweave.data.folders import Entry
from pointweave.data.samples import Sample, point_labels
from pointweave.data.splits import hold_out, without_copies
from pointweave.io import finite_rows, side_files
from pointweave.sampling.preparing import features_of, subset_of, surface_of
from pointweave.training.state import Progress


def with_new_fields(fields: dict[str, Any], saved_at: float) -> dict[str, Any]:
    """A state's record, with what it lacks set so that the run goes on with the same classes and subsets."""
    ids = {"las_classes": [LAS_UNCLASSIFIED, *LAS_NOISE], "aliases": {}}
    recipe = fields["recipe"] | {"detail": False, "thinning": 1.0}
    return fields | {"format_version": 1, "recipe": recipe, "label_ids": ids, "saved_at": saved_at}


def migrate(saved: Progress, recipe: Recipe, samples: list[Sample], dataset: Dataset, known: np.ndarray) -> None:
    """Each file that is as it was gets today's checksum. The split was by single files, and follows from the seed."""
    by_name = {dataset.relative_name(sample.entry): sample for sample in samples}
    for name, checksum in saved.files.items():
        sample = by_name.get(name)
        if sample and (_last_change(sample.entry) < saved.saved_at or _checksum(sample.entry, recipe) == checksum):
            saved.files[name] = sample.checksum
    held = {sample for sample in samples if recipe.validation and sample.entry.split == "val"}
    held = held or hold_out({sample: [sample] for sample in samples}, recipe.validation, recipe.seed)
    held = without_copies(held, samples, known, recipe.changed(rotation="none"))
    saved.held_out = [name for name, sample in by_name.items() if sample in held]


def _last_change(entry: Entry) -> float:
    """Some files are read in another way now, so that only their age can tell that they are as they were."""
    states = [file.stat() for file in (entry.path, *side_files(entry.path))]
    return max(max(state.st_mtime, state.st_ctime) for state in states)


def _checksum(entry: Entry, recipe: Recipe) -> int:
    """Of the subset as it was drawn then: from every row, as the file has it."""
    settings = Preprocessing.of(points=recipe.points, up=recipe.up, features=recipe.features, keep_strays=True)
    surface = surface_of(entry.read(recipe.label, recipe.points if recipe.first_rows else None), settings)
    rows = finite_rows(points := surface.stored_points)
    features = [values.nan_to_num(0, 0, 0) for values in features_of(surface, recipe.features, rows, entry.name)]
    drawn = subset_of(torch.from_numpy(points[rows]), features, settings, settings.up, among_all=True)
    labels = point_labels(surface.labels, len(points))
    facts = ascii((entry.split, labels.distinct, f"{float(drawn.radius):.6g}")).encode()
    return zlib.crc32(facts + drawn.subset.numpy().tobytes() + labels.codes[rows][drawn.rows].numpy().tobytes())
