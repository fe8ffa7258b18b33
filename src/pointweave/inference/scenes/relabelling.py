"""Which label each point of a scan ends with: a model's answer, under the id that was asked for, or its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.config import Vocabulary
from pointweave.config.asprs import ASPRS_NAMES
from pointweave.config.terms import LAS_OTHER, LAS_UNCLASSIFIED, Label
from pointweave.data.vocabulary import fold
from pointweave.errors import PointweaveError
from pointweave.io import Cloud
from pointweave.io.scans import Scan, is_las
from pointweave.terminal import listing

_LAS_IDS = {name: id_ for id_, name in ASPRS_NAMES.items()} | {"other": 1, "vegetation": 5, "tree": 5, "wire": 14}


@dataclass(frozen=True)
class Saving:
    vocabulary: Vocabulary
    keep: tuple[str, ...] = ()  # The ids or names of the input's classes that stay as they are.
    only_unclassified: bool = False
    ids: Mapping[str, int] = field(default_factory=dict)  # What to write for a class, by its name or label.
    colour: bool = False
    aliases: Mapping[int, int] = field(default_factory=dict)  # The ids that the model takes for another.

    def __post_init__(self) -> None:
        known = {fold(str(name)) for name in (*self.vocabulary.names, *self.vocabulary.labels)}
        if unknown := [name for name in self.ids if fold(name) not in known]:
            raise PointweaveError(
                f"--ids: the model has no class {unknown[0]!r}, only {', '.join(self.vocabulary.names)}"
            )

    def labels(self) -> list[Label]:
        ids = {fold(name): id_ for name, id_ in self.ids.items()}
        pairs = zip(self.vocabulary.names, self.vocabulary.labels, strict=True)
        return [ids.get(fold(name), ids.get(fold(str(label)), label)) for name, label in pairs]

    def las_ids(self, largest: int, origin: object) -> np.ndarray:
        """Words become the classes of those names in the LAS specification."""
        ids = [_LAS_IDS.get(label.casefold(), -1) if isinstance(label, str) else label for label in self.labels()]
        if bad := [name for name, id_ in zip(self.vocabulary.names, ids, strict=True) if not 0 <= id_ <= largest]:
            raise PointweaveError(
                f"{origin}: its point format holds classes 0 to {largest}, and {listing(bad, 10)} would need another; "
                f"choose one, as in --ids '{bad[0]}={min(set(range(23, 256)) - set(ids))}'"
            )
        return np.array(ids)

    def check(self, scan: Scan, suffix: str) -> None:
        """Before the work is done."""
        if is_las(Path(f"a{suffix}")):
            from pointweave.io.formats.las.classifying import largest_class

            self.las_ids(largest_class(scan.header) if scan.header else 255, scan.name)
            self.is_kept(np.arange(0), True, scan.name)
            if self.colour:
                raise PointweaveError("--colour is not for a scene's LAS files, which viewers colour by their classes")

    def is_kept(self, former: np.ndarray, in_las: bool, origin: object) -> np.ndarray:
        """Which of an input's labels stay."""
        if former.dtype.kind == "U":
            is_kept = np.isin(np.strings.lower(former), [name.lower() for name in self.keep])
            return is_kept | (former != "") if self.only_unclassified else is_kept
        names = _LAS_IDS | {"bridge": 17} if in_las else {}
        pairs = zip(self.vocabulary.names, self.vocabulary.labels, strict=True)
        names |= {name.casefold(): label for name, label in pairs if isinstance(label, int)}
        if unknown := [name for name in self.keep if not name.isdecimal() and name.casefold() not in names]:
            raise PointweaveError(f"{origin}: --keep {unknown[0]} names no class; give its id")
        named = [names[name.casefold()] for name in self.keep if not name.isdecimal()]
        merged = [id_ for id_, first in self.aliases.items() if first in named]
        is_kept = np.isin(former, [*(int(name) for name in self.keep if name.isdecimal()), *named, *merged])
        unclassified = [LAS_UNCLASSIFIED, LAS_OTHER] if in_las else [-1]
        return is_kept | ~np.isin(former, unclassified) if self.only_unclassified else is_kept


class Former(NamedTuple):
    """The labels that a chunk came with."""

    labels: np.ndarray | None
    in_las: bool

    @classmethod
    def of(cls, cloud: Cloud) -> "Former":
        return cls(cloud.labels, False) if cloud.las_classes is None else cls(cloud.las_classes.copy(), True)


def final_labels(
    given: Former, numbers: np.ndarray, confidence: np.ndarray, saving: Saving, origin: object
) -> tuple[np.ndarray, np.ndarray]:
    """With the labels that stay, whose confidence is 0, as the model has no part in them."""
    spelt = np.array(saving.labels())
    labels = np.append(spelt, "" if spelt.dtype.kind == "U" else -1)[numbers]
    former, in_las = given
    if former is None:
        return labels, confidence
    is_kept = saving.is_kept(former, in_las, origin) | ((numbers < 0) & in_las)
    if is_kept.any():
        if (former.dtype.kind == "U") != (labels.dtype.kind == "U"):
            former, labels = former.astype(str), labels.astype(str)
        labels = np.where(is_kept, former, labels)
    return labels, np.where(is_kept, 0, confidence)
