"""The task that a run's data sets, and which samples validate it."""

import numpy as np

from pointweave.data.fingerprints import WIDTH
from pointweave.data.relatives import find_relatives
from pointweave.data.samples import Sample
from pointweave.data.splits import among, hold_out, split, without_copies
from pointweave.errors import PointweaveError
from pointweave.models.checkpoint import Checkpoint
from pointweave.tasks import TASKS, ObjectTask, infer_task
from pointweave.training.objects.survey import Survey


def learnt_by(start: Checkpoint | None) -> np.ndarray:
    return start.trained_on if start else np.empty((0, WIDTH), np.float32)


def task_of(found: Survey) -> ObjectTask:
    kind = TASKS[found.recipe.task] if found.recipe.task else infer_task(found.samples)
    return kind(kind.vocabulary_of(found.samples, found.dataset), found.dataset.scores_absent_parts)


def divide(
    found: Survey, start: Checkpoint | None = None, held_out: list[str] | None = None
) -> tuple[ObjectTask, list[Sample], list[Sample]]:
    """The task, and the training and validation samples. A run that is resumed has `held_out` those names already."""
    asked, dataset, samples = found.recipe, found.dataset, found.samples
    task = task_of(found)
    if held_out is None:
        held = without_copies(_choose_validation(found, start), samples, learnt_by(start), asked)
    else:
        names = set(held_out)
        held = {sample for sample in samples if dataset.relative_name(sample.entry) in names}
    training, validation = split(samples, held, asked.validation)
    if len(training) < 2:
        raise PointweaveError(f"training needs two or more clouds, and the data has {len(training)}")
    if untrained := {sample.entry.group for sample in validation} - {sample.entry.group for sample in training}:
        raise PointweaveError(f"{min(map(str, untrained))!r} has validation files but no training files")
    return task, training, validation


def _choose_validation(found: Survey, start: Checkpoint | None) -> set[Sample]:
    asked, samples = found.recipe, found.samples
    if not asked.validation:
        return set()
    if given := {sample for sample in samples if sample.entry.split == "val"}:
        return given
    prints = (start.trained_on, start.validated_on) if start else ()
    learnt_and_kept = (among(samples, known, sized=asked.keep_scale) for known in prints)
    relatives = find_relatives(samples, found.store, found.dataset, asked.group_by)
    held = hold_out(relatives, asked.validation, asked.seed, *learnt_and_kept)
    if asked.group_by and not held:
        raise PointweaveError(
            f"--group-by {asked.group_by} leaves no group that is under half of its class to hold out"
        )
    return held
