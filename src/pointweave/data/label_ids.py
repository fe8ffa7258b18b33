"""What the ids in users' files stand for: labels.json."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pointweave.config import Preprocessing
from pointweave.config.terms import LAS_NOISE, LAS_UNCLASSIFIED, NAMES_FILE
from pointweave.errors import naming
from pointweave.io.lines import read_json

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

    @property
    def either(self) -> dict[int, tuple[int, ...]]:
        """In a scene, a name such as "vegetation or other" says that any of those classes is right."""
        ids = {name.casefold(): id_ for id_, name in self.names.items()}
        choices = {id_: name.casefold().split(" or ") for id_, name in self.names.items()}
        return {
            id_: tuple(ids[name] for name in own)
            for id_, own in choices.items()
            if len(own) > 1 and ids.keys() >= set(own)
        }

    def added_to(self, settings: Preprocessing) -> Preprocessing:
        las_classes = sorted(self.las_classes.union(settings.las_classes))
        return settings.changed(aliases=settings.aliases | self.aliases, las_classes=las_classes)


def read_label_ids(root: str | Path) -> LabelIds:
    """`labels.json` is an object from name to ids or from id to name, or a list of names."""
    path = Path(root) / NAMES_FILE
    found = LabelIds()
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
