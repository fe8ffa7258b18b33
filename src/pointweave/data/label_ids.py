"""What the ids in users' files stand for: labels.json, and the classes of LAS that are no labels."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.config import LAS_NOISE, LAS_UNCLASSIFIED, Preprocessing
from pointweave.data.folders import read_json
from pointweave.io import Cloud, finite_rows, names
from pointweave.io.failures import naming
from pointweave.io.placeholders import no_returns

_ID = re.compile(r"\s*-?\d+\s*")
_ADVICE = 'should give ids to each name, as in {"seat": 1, "leg": [2, 3], "unlabelled": 0}'


@dataclass(frozen=True)
class LabelIds:
    names: dict[int, str] = field(default_factory=dict)
    aliases: dict[int, int] = field(default_factory=dict)  # The id that another counts as; -1 for unlabelled.

    @property
    def las_classes(self) -> set[int]:
        """Those that are named here, of the classes that are otherwise left out."""
        named = {*self.names, *(id_ for id_, first in self.aliases.items() if first != -1)}
        return named & {LAS_UNCLASSIFIED, *LAS_NOISE}

    def added_to(self, settings: Preprocessing) -> Preprocessing:
        las_classes = sorted(self.las_classes.union(settings.las_classes))
        return settings.changed(aliases=settings.aliases | self.aliases, las_classes=las_classes)


def read_label_ids(root: str | Path) -> LabelIds:
    """`labels.json` is an object from name to ids or from id to name, or a list of names."""
    path, found = Path(root) / "labels.json", LabelIds()
    if not path.exists():
        return found
    with naming(path):
        for name, ids in _entries(read_json(path)):
            if len(set(ids)) < len(ids) or any(id_ in found.names or id_ in found.aliases for id_ in ids):
                raise ValueError("gives two names to one id")
            if name.strip().casefold() in ("unlabelled", "unlabeled"):
                found.aliases.update(dict.fromkeys(ids, -1))
            elif ids:
                found.names[ids[0]] = unicodedata.normalize("NFC", name)
                found.aliases.update(dict.fromkeys(ids[1:], ids[0]))
    return found


def _entries(content: Any) -> Iterator[tuple[str, list[int]]]:
    if not isinstance(content, list | dict):
        raise ValueError(_ADVICE)
    for key, value in content.items() if isinstance(content, dict) else enumerate(content):
        name, ids = (value, key) if isinstance(value, str) and _ID.fullmatch(str(key)) else (key, value)
        ids = ids if isinstance(ids, list) else [ids]
        if not isinstance(name, str) or not all(_ID.fullmatch(str(id_)) for id_ in ids):
            raise ValueError(_ADVICE)
        yield name, list(map(int, ids))


def labels_of(cloud: Cloud, settings: Preprocessing) -> np.ndarray | None:
    """The cloud's labels, with merged ids as one, and -1 for those that stand for none."""
    if cloud.labels is None or cloud.labels.dtype.kind != "i":
        return cloud.labels
    aliases = settings.aliases
    if cloud.las_classes is not None and names.key(cloud.label_field or "") == "classification":
        aliases = dict.fromkeys({LAS_UNCLASSIFIED, *LAS_NOISE}.difference(settings.las_classes), -1) | aliases
    if not aliases:
        return cloud.labels
    ids, places = np.unique(cloud.labels, return_inverse=True)
    return np.array([aliases.get(id_, id_) for id_ in ids.tolist()])[places]


def usable_rows(cloud: Cloud, settings: Preprocessing) -> np.ndarray:
    """The rows that have a position, and that the file does not mark as withheld or as noise."""
    rows, marks = finite_rows(cloud.lengths), [cloud.withheld]
    if cloud.las_classes is not None:
        marks.append(np.isin(cloud.las_classes, list(set(LAS_NOISE).difference(settings.las_classes))))
    if cloud.source is None and cloud.faces is None:  # Made by hand, so no reader has looked at it.
        marks.append(no_returns(cloud.points))
    for marked in marks:
        if marked is not None:
            rows = rows[~marked[rows]]
    return rows
