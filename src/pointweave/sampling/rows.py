"""Which rows of a cloud are points, and which label each counts as."""

import numpy as np

from pointweave.config import Preprocessing
from pointweave.config.terms import LAS_NOISE, LAS_UNCLASSIFIED
from pointweave.io import Cloud, finite_rows
from pointweave.io.placeholders import no_returns


def labels_of(cloud: Cloud, settings: Preprocessing) -> np.ndarray | None:
    """The cloud's labels, with merged ids as one, and -1 for those that stand for none."""
    if cloud.labels is None or cloud.labels.dtype.kind != "i":
        return cloud.labels
    aliases = settings.aliases
    if cloud.has_las_labels:
        aliases = dict.fromkeys({LAS_UNCLASSIFIED, *LAS_NOISE}.difference(settings.las_classes), -1) | aliases
    if not aliases:
        return cloud.labels
    ids, places = np.unique(cloud.labels, return_inverse=True)
    return np.array([aliases.get(id_, id_) for id_ in ids.tolist()])[places]


def usable_rows(cloud: Cloud, settings: Preprocessing) -> np.ndarray:
    """The rows that have a position, and that the file does not mark as withheld or as noise."""
    rows = finite_rows(cloud.lengths)
    marks = [cloud.withheld]
    if cloud.las_classes is not None:
        marks.append(np.isin(cloud.las_classes, list(set(LAS_NOISE).difference(settings.las_classes))))
    if cloud.source is None and cloud.faces is None:  # Made by hand, so no reader has looked at it.
        marks.append(no_returns(cloud.points))
    for marked in marks:
        if marked is not None:
            rows = rows[~marked[rows]]
    return rows
