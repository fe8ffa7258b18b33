"""The fork between objects and scenes: which of them a run's data holds, and so who reads it and makes the plan."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from pointweave.config import Recipe
from pointweave.data.dataset import Dataset
from pointweave.data.instances import objects_in
from pointweave.data.scenes.recognising import holds_scenes
from pointweave.errors import PointweaveError
from pointweave.io.instances import By
from pointweave.models.checkpoint import Checkpoint
from pointweave.training.objects import plan as object_plan
from pointweave.training.objects import survey as object_survey
from pointweave.training.plan import Plan
from pointweave.training.scenes import plan as scene_plan
from pointweave.training.scenes import survey as scene_survey
from pointweave.training.state import Progress

type Found = object_survey.Survey | scene_survey.SceneSurvey


def is_for_scenes(asked: Recipe, dataset: Dataset, start: Checkpoint | None) -> bool:
    starts_from_scenes = start is not None and start.card.task == "scene"
    if asked.task:
        is_scene = asked.task == "scene"
    else:
        is_scene = starts_from_scenes or bool(asked.grid) or holds_scenes(dataset, asked.label, asked.up)
    if start and is_scene != starts_from_scenes:
        kinds = ("scenes", "single objects") if starts_from_scenes else ("single objects", "scenes")
        raise PointweaveError("--init {} is a model of {}, and this run is on {}".format(asked.init, *kinds))
    return is_scene


def survey(
    asked: Recipe,
    dataset: Dataset,
    start: Checkpoint | None,
    ids: dict | None,
    stack: ExitStack,
    progress: bool,
    temp_dir: Path | None = None,
) -> Found:
    if by := By.asked(asked.by, asked.no_object, asked.classes):
        if asked.task == "scene":
            raise PointweaveError("--by is for single objects, not for --task scene")
        asked = asked.filled(task="classification")
        if files := [entry for entry in dataset.entries if entry.split != "test" or dataset.holds_objects_by_id]:
            for_parts = asked.task == "segmentation"
            dataset = objects_in(replace(dataset, entries=files), by, asked.label, asked.classes, for_parts=for_parts)
    if is_for_scenes(asked, dataset, start):
        return scene_survey.survey(asked, dataset, start, ids, stack, progress, temp_dir)
    return object_survey.survey(asked, dataset, start, ids, stack, progress)


def make_plan(
    found: Found, start: Checkpoint | None, saved: Progress | None, device: torch.device, processes: int
) -> Plan:
    if isinstance(found, scene_survey.SceneSurvey):
        return scene_plan.make_plan(found, start, saved, device, processes)
    return object_plan.make_plan(found, start, saved, device, processes)
