"""From a file's cloud or mesh to its plot."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pointweave.config.asprs import ASPRS_NAMES
from pointweave.config.terms import LAS_UNCLASSIFIED, UPRIGHT, Axis, Label
from pointweave.errors import PointweaveError, blaming
from pointweave.io import Cloud, roles, sample_surface
from pointweave.io.cloud import finite_rows
from pointweave.report.colourings import (
    Classes,
    Colouring,
    Colours,
    Scale,
    classes_of,
    confidence_of,
    errors_of,
    scale_of,
)
from pointweave.report.colours import PLAIN, palette_of
from pointweave.report.label_fields import LabelField, field_named, label_fields
from pointweave.report.plots import COMPARED, Plot
from pointweave.report.thinning import numbered, stand_ins
from pointweave.terminal import counted

MOST_POINTS = 2_000_000
UNLABELLED = "unlabelled"
_SURFACE_POINTS = 400_000
_LAMP = np.array([0.27, -0.53, 0.8])  # No two sides of a box are lit alike.


def cloud_plot(
    cloud: Cloud, title: str, up: Axis | None, wants_labels: bool, truth: str | None, names: Mapping[int, str]
) -> Plot:
    """`names` are those of label ids. Ids that share one are a single class when errors are counted."""
    facts = {"Size": counted(len(cloud.points), "point")}
    if is_mesh := cloud.is_mesh:
        facts = {"Size": counted(len(cloud.face_normals), "triangle")}
        cloud = _surface(cloud)
    with blaming(title, PointweaveError):
        labels, known = label_fields(cloud, wants_labels, truth)
    if not len(finite := finite_rows(cloud.lengths)):
        raise PointweaveError(f"{title}: has no point whose coordinates are all numbers")
    rows, weights = stand_ins(finite, [field.values for field in (labels, known) if field], MOST_POINTS)
    axes, signs = UPRIGHT[up or cloud.up or "z"]
    points = cloud.lengths[rows][:, axes] * signs

    # The first is the one that the plot opens with.
    colourings: dict[str, Colouring] = {}
    measures = _measures(cloud, rows)
    if labels:
        labels = labels._replace(values=labels.values[rows])
        known = known and known._replace(values=known.values[rows])
        classes = _classes(labels, names, weights)
        if known and (errors := _errors(labels, known, measures.get("Confidence"), names, weights)):
            colourings |= {"Errors": errors, "Prediction": classes, "Truth": _classes(known, names, weights)}
            facts["Fields"] = f"{labels.name} against {known.name}"
        # Every LAS file has a field of classes, which is often left at one value.
        elif wants_labels or len(classes.keys) > 1 or "Confidence" in measures:
            colourings["Label"] = classes
            facts["Field"] = labels.name
    if cloud.colour is not None and np.ptp(colours := np.asarray(cloud.colour)[rows], axis=0).any():
        colourings["File's colour"] = Colours(colours.clip(0, 1))
    light = None
    if is_mesh and cloud.normals is not None:
        colourings["Plain"] = Colours(np.broadcast_to(PLAIN, points.shape))
        light = 0.5 + 0.5 * np.abs(cloud.normals[rows][:, axes] * signs @ _LAMP)  # Faces may be wound either way.
    colourings |= {"Height": scale_of(points[:, 2])} | measures

    plot = Plot(title, points, colourings, (next(iter(colourings)),), facts, len(finite), cloud.points[rows], light)
    return replace(plot, views=COMPARED) if "Errors" in colourings and not plot.is_large else plot


def _surface(mesh: Cloud) -> Cloud:
    """Points on the faces, each with the fields of its nearest corner."""
    surface = sample_surface(replace(mesh, normals=None), _SURFACE_POINTS)
    # These are no file's coordinates, so digits that nobody can see need not fill the page.
    points = surface.points.round(5 - int(np.log10(np.ptp(surface.points, axis=0).max()).round()))
    if not mesh.fields:
        return replace(surface, points=points)
    corners = sample_surface(replace(mesh, labels=np.arange(len(mesh.points))), _SURFACE_POINTS).labels
    return replace(surface, points=points, fields={name: own[corners] for name, own in mesh.fields.items()})


def _measures(cloud: Cloud, rows: np.ndarray) -> dict[str, Colouring]:
    measures: dict[str, Colouring] = {}
    if (name := field_named(cloud, "confidence")) in roles.numeric(cloud.fields):
        measures["Confidence"] = confidence_of(cloud.fields[name][rows])
    if cloud.intensity is not None:
        measures["Intensity"] = scale_of(np.asarray(cloud.intensity)[rows])
    return measures


def _classes(field: LabelField, names: Mapping[int, str], weights: np.ndarray) -> Classes:
    names = {**(ASPRS_NAMES if field.is_asprs else {}), **names}
    uses = Counter(names.values())

    def describe(label: Label) -> tuple[str, np.ndarray]:
        if label in (-1, ""):
            return UNLABELLED, palette_of([label])
        name = names.get(label, f"class {label}") if isinstance(label, int) else label
        return f"{name} ({label})" if uses[name] > 1 else name, palette_of([label])

    return classes_of(field.values, describe, weights)


def _errors(
    predicted: LabelField,
    truth: LabelField,
    confidence: Colouring | None,
    names: Mapping[int, str],
    weights: np.ndarray,
) -> Classes | None:
    """None if no point has both a truth and an answer."""

    def classes(field: LabelField) -> np.ndarray:
        blanks = [-1, "", *([LAS_UNCLASSIFIED] if field.is_asprs else [])]
        known = dict.fromkeys(blanks, UNLABELLED) | dict(names)
        distinct, places = numbered(field.values)
        found = [known.get(label, str(label)) for label in distinct.tolist()]
        return np.array([numbers.setdefault(name, len(numbers)) for name in found])[places]

    numbers = {UNLABELLED: 0}
    answers, truths = classes(predicted), classes(truth)
    unscored = (answers == 0) | (truths == 0)
    if isinstance(confidence, Scale) and confidence.unit == "share" and confidence.values.any():
        unscored |= confidence.values == 0  # `predict` left these as they were.
    # Such points are often no mistakes: the model may have learnt several of the file's classes as one.
    never_predicted = ~np.isin(truths, answers) & (not names)
    return None if unscored.all() else errors_of(answers != truths, unscored, weights, never_predicted)
