"""Predicting each object inside one file, and giving the answers back to its points."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pointweave.errors import PointweaveError, warn
from pointweave.inference.inputs import Source, predict_each, read_source
from pointweave.inference.predictor import Predictor
from pointweave.io import finite_rows
from pointweave.io.instances import By, Instance
from pointweave.io.roles import as_labels
from pointweave.tasks.parts import PartPrediction
from pointweave.terminal import counted


class FoundObject(NamedTuple):
    id: int | str
    rows: np.ndarray  # Of the whole cloud.
    centre: np.ndarray  # Of its box, in the file's coordinates.
    size: np.ndarray  # Of that box along x, y and z, in the unit of the cloud's `lengths`.
    prediction: Any  # As `predict` gives it.


@dataclass(frozen=True, eq=False)
class ObjectsPrediction(PartPrediction):
    """Points of no object have the label -1 or "", and a confidence of 0."""

    objects: list[FoundObject] = field(repr=False)


def predict_objects(predictor: Predictor, source: Source, by: By, category: str | None) -> ObjectsPrediction:
    cloud, name, folder = read_source(source)
    category = predictor.task.choose_category(category, folder, name)
    instances = {one.cloud: one for one in by.split(cloud, name)}
    objects, problems = [], []
    for own, result in predict_each(predictor, instances, category):
        one = instances[own]  # type: ignore[index]
        if isinstance(result, PointweaveError):
            problems.append(f"id {one.id} {str(result).removeprefix('the array: ')}")
        else:
            objects.append(_found(one, result))
    if not objects:
        raise PointweaveError(f"{name}: {problems[0] if problems else f'no point has an id in {by.field!r}'}")
    if problems:
        warn(name, f"gave no answer for {counted(len(problems), 'object')}, as {problems[0]}")
    vocabulary = predictor.task.vocabulary
    spelt = np.array(vocabulary.labels)
    if not predictor.task.per_point and (numbers := as_labels(spelt)) is not None:
        spelt = numbers  # A classifier's classes are text, also where the files had numbers.
    labels = np.full(len(cloud.points), "" if spelt.dtype.kind == "U" else -1, spelt.dtype)
    confidence = np.zeros(len(cloud.points), np.float32)
    for found in objects:
        answer = found.prediction
        labels[found.rows] = answer.labels if predictor.task.per_point else spelt[answer.probabilities.argmax()]
        confidence[found.rows] = answer.confidence
    return ObjectsPrediction(labels, confidence, category, cloud, objects, classes=vocabulary.names)


def _found(one: Instance, prediction: Any) -> FoundObject:
    placed = finite_rows(one.cloud.points)
    points, lengths = one.cloud.points[placed], one.cloud.lengths[placed]
    return FoundObject(one.id, one.rows, (points.min(0) + points.max(0)) / 2, np.ptp(lengths, axis=0), prediction)
