"""The split and the group that a data folder's sub-folders stand for."""

import re
import unicodedata
from pathlib import Path
from typing import Literal

from pointweave.errors import PointweaveError

Split = Literal["train", "val", "test"]
Parts = tuple[str, ...]  # a path below the root
Place = tuple[Split | None, str | None]  # a split and a group
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "validating", "dev", "eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
}


def split_of(name: str) -> Split | None:
    """The split that a folder's name stands for, as in "Train", "validation" or "test_set"."""
    return _SPLITS.get(re.sub(r"[\s_-]*(set|data|split)$", "", name.strip().casefold()))


def normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS stores accents apart from their letters


def read_layout(root: Path, examples: dict[Parts, str]) -> dict[Parts, Place]:
    """The split and group of each folder that holds clouds. `examples` has a file from each, for the messages."""

    def ambiguous(folders: Parts, problem: str) -> PointweaveError:
        return PointweaveError(
            f"{root.joinpath(*folders, examples[folders])}: {problem}; move it there, or out of {root}"
        )

    depths = range(min(map(len, examples)))
    level = next((depth for depth in depths if all(split_of(folders[depth]) for folders in examples)), None)
    if level is None:
        # Among other classes, a folder "train" that has no folders inside it holds trains.
        in_split = [folders for folders in examples if any(map(split_of, folders)) and not _are_trains(folders)]
        if in_split:
            outside = [folders for folders in examples if not any(map(split_of, folders))]
            if not outside:
                first = min(in_split, key=_split_depth)
                last = max(in_split, key=_split_depth)
                raise PointweaveError(
                    f"{root}: has splits at different depths ({Path(*first)}, {Path(*last)}); "
                    "put them all above the classes, or all below"
                )
            raise ambiguous(outside[0], f"is in no split folder, though others are (such as {Path(*in_split[0])})")

    places: dict[Parts, Place] = {}
    for folders in examples:
        others = [name for depth, name in enumerate(folders) if depth != level]
        places[folders] = (
            None if level is None else split_of(folders[level]),
            normalised(others[0]) if others else None,
        )
    loose = [folders for folders, (_, group) in places.items() if group is None]
    if 0 < len(loose) < len(places):
        raise ambiguous(loose[0], "is in no class or category folder, though others are")
    return _with_one_spelling(places)


def _are_trains(folders: Parts) -> bool:
    return len(folders) == 1 and folders[0].casefold() == "train"


def _split_depth(folders: Parts) -> int:
    return next(depth for depth, name in enumerate(folders) if split_of(name))


def _with_one_spelling(places: dict[Parts, Place]) -> dict[Parts, Place]:
    """Take train/Chair and test/chair for one class, unless some split has both, as a set of letters would."""
    groups = {(split, group) for split, group in places.values() if group}
    if len({(split, group.casefold()) for split, group in groups}) < len(groups):
        return places
    spelling = {group.casefold(): group for _, group in sorted(groups, key=lambda place: (place[0] == "train", place))}
    return {folders: (split, group and spelling[group.casefold()]) for folders, (split, group) in places.items()}
