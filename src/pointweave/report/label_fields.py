"""Which of a cloud's fields hold its labels, and which the truth to compare them with."""

from typing import NamedTuple

import numpy as np

from pointweave.config.terms import FORMER_CLASSES, LAS_UNCLASSIFIED
from pointweave.errors import PointweaveError
from pointweave.io import Cloud, names, roles

_TRUTHS = ("truth", "groundtruth", "gt")
_PREDICTIONS = ("prediction", "predicted", "pred")
_LAS_DEFAULTS = (LAS_UNCLASSIFIED, 1)  # What a tile that nobody has classified holds.


class LabelField(NamedTuple):
    name: str
    values: np.ndarray
    is_asprs: bool


def field_named(cloud: Cloud, *keys: str) -> str | None:
    return next((name for key in keys for name in cloud.fields if names.key(name) == names.key(key)), None)


def label_fields(cloud: Cloud, is_chosen: bool, truth: str | None) -> tuple[LabelField | None, LabelField | None]:
    """The labels and the truth. `is_chosen` says that the user named the field that `cloud.labels` came from."""
    own = None if cloud.labels is None else _field(cloud, cloud.label_field or "label", cloud.labels)
    predicted = None if is_chosen else _read(cloud, field_named(cloud, *_PREDICTIONS))
    if truth is not None:
        known = own if own and names.key(own.name) == names.key(truth) else _read(cloud, field_named(cloud, truth))
        if known is None:
            fields = ", ".join(cloud.fields) or "none"
            raise PointweaveError(f"cannot take the truth from '{truth}'; the other fields are {fields}")
        if (labels := predicted or own) is None or labels is known:
            raise PointweaveError("has no prediction to compare with the truth; --label names its field")
        return labels, known
    if is_chosen:
        return own, None
    if predicted:
        return predicted, _comparable(_read(cloud, field_named(cloud, *_TRUTHS)) or own, predicted)
    if cloud.las_classes is not None and FORMER_CLASSES in cloud.fields:
        own = _field(cloud, "classification", cloud.las_classes)
        return own, _comparable(_read(cloud, FORMER_CLASSES), own)
    if own is None:
        return None, None
    # `predict` sets a field that is in its way aside, and leaves labels of another name as they are.
    other = names.find("label", cloud.fields) if field_named(cloud, "confidence") else None
    return own, _comparable(_read(cloud, field_named(cloud, *_TRUTHS, f"original_{own.name}") or other), own)


def _field(cloud: Cloud, name: str, values: np.ndarray) -> LabelField:
    is_asprs = cloud.las_classes is not None and name in ("classification", FORMER_CLASSES)
    return LabelField(name, np.asarray(values), is_asprs)


def _read(cloud: Cloud, name: str | None) -> LabelField | None:
    values = None if name is None else roles.as_labels(cloud.fields[name])
    return None if name is None or values is None else _field(cloud, name, values)


def _comparable(truth: LabelField | None, labels: LabelField) -> LabelField | None:
    """A field is no truth if it was never filled in, or has numbers where the labels are words."""
    if truth is None or (truth.values.dtype.kind == "U") != (labels.values.dtype.kind == "U"):
        return None
    blanks = _LAS_DEFAULTS if truth.is_asprs else (-1, "")
    return truth if set(np.unique(truth.values).tolist()).difference(blanks) else None
