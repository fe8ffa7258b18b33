"""Finding the clouds in a data folder, and the split and group that each belongs to."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pointweave.config.terms import CURVES_FILE, OUTPUT_FOLDER, OUTPUT_NAME
from pointweave.data.seal import is_output
from pointweave.errors import PointweaveError, naming, warn
from pointweave.io import SUFFIXES, Cloud, cloud_name, is_cloud_file, read, side_files
from pointweave.io.lines import decode

Split = Literal["train", "val", "test"]
Parts = tuple[str, ...]  # a path below the root
Place = tuple[Split | None, str | None]  # a split and a group

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "validating", "dev", "eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
}
_LITTER = (".", "~$", "__MACOSX", "$RECYCLE.BIN")
_ALSO_FOR_PROSE = (".txt", ".csv", ".tsv")
_PAPERWORK = re.compile(r"(read_?me|licen[cs]e|copying|citation|changelog)([\W_].*)?", re.IGNORECASE)
_THREE_NUMBERS = re.compile(rb'(?:^|[\s,;|"])(?:(?:[-+]?[\d.][\d.eE+-]*|nan|NaN)(?:[ \t,;|"]+|\r|$)){3}', re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    path: Path
    split: Split | None
    group: str | None  # the class or category folder

    @property
    def name(self) -> str:
        """For messages and reports. No two clouds share one."""
        return str(self.path)

    @property
    def reader(self) -> str:
        """Changes if the same file comes to be read in another way."""
        return type(self).__name__

    def stamp(self) -> str:
        """Changes whenever the file, or a label file beside it, does."""
        with naming(self.path):
            states = [file.stat() for file in (self.path, *side_files(self.path))]
        return repr([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])

    def read(self, label: str | int | None = None, first_rows: int | None = None) -> Cloud:
        """`first_rows` is a benchmark's protocol, and applies only to the clouds of an official release."""
        return read(self.path, label=label)


def split_of(name: str) -> Split | None:
    """The split that a folder's name stands for, as in "Train", "validation" or "test_set"."""
    return _SPLITS.get(re.sub(r"[\s_-]*(set|data|split)$", "", name.strip().casefold()))


def find_clouds(folder: str | Path) -> list[Path]:
    """Every cloud file under `folder`, sorted."""
    folder = Path(folder)
    return [folder.joinpath(*parts) for parts in _cloud_files(folder)]


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder`, less litter."""
    return [Path(entry) for entry in _listing(folder) if _is_folder(entry)]


def loose_clouds(folder: Path) -> list[Path]:
    """The cloud files directly in `folder`."""
    files = [Path(entry) for entry in _listing(folder) if not _is_folder(entry)]
    files = [path for path in files if path.suffix.lower() in SUFFIXES and is_cloud_file(path)]
    return [path for path in files if path.suffix.lower() not in _ALSO_FOR_PROSE or _has_numbers(path)]


def scan(root: str | Path) -> list[Entry]:
    """Every cloud file under `root`, sorted, with the split and group that its folders give it."""
    root = Path(root)
    files = _without_outputs(root, _cloud_files(root))
    # A folder whose arrays make up one cloud is like a file, and is no class.
    folders = {parts: cloud_name(Path(*parts)).parts[:-1] for parts in files}
    places = _read_layout(root, {above: parts[len(above)] for parts, above in folders.items()})
    return [Entry(root.joinpath(*parts), *places[above]) for parts, above in folders.items()]


def read_json(path: Path) -> Any:
    with naming(path):
        try:
            return json.loads(decode(path.read_bytes()))
        except json.JSONDecodeError as error:
            raise ValueError(f"is not valid JSON: {error}") from error


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS stores accents apart from their letters


def check_folder(root: Path) -> None:
    with naming(root):
        if root.is_file():
            raise ValueError("is a file, where a folder is needed")
        if not root.is_dir():
            raise ValueError("no such folder")


def _cloud_files(root: Path) -> list[Parts]:
    check_folder(root)
    with naming(root):
        if not (files := list(_walk(root, (), frozenset()))):
            raise ValueError(f"holds no point clouds or meshes; their names end in {' '.join(sorted(SUFFIXES))}")
    return files


def _without_outputs(root: Path, files: list[Parts]) -> list[Parts]:
    """A model's answers are no data. People call their own work "labelled" too, so the name alone is not enough."""
    stems = {parts[-1].rpartition(".")[0] for parts in files}
    outputs = {
        parts
        for parts in files
        if (named := OUTPUT_NAME.fullmatch(parts[-1]))
        and (OUTPUT_FOLDER in parts or named[1] in stems or is_output(root.joinpath(*parts)))
    }
    if len(outputs) in (0, len(files)):
        return files
    more = f" and {len(outputs) - 1:,} more" if len(outputs) > 1 else ""
    warn(root, f"left out {Path(*min(outputs))}{more} as output of predict; rename any that should count as data")
    return [parts for parts in files if parts not in outputs]


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    with naming(folder), os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(_LITTER)]
    return sorted(entries, key=lambda entry: _normalised(entry.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def _walk(folder: Path, parts: Parts, ancestors: frozenset[Path]) -> Iterator[Parts]:
    entries = _listing(folder)
    with naming(folder):
        real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in ancestors):  # a link that loops
        return
    suffixes = set()
    numberless = []
    for entry in entries:
        stem, dot, ending = entry.name.rpartition(".")
        suffix = dot + ending.lower()
        if _is_folder(entry):
            yield from _walk(folder / entry.name, (*parts, entry.name), ancestors | {real})
        elif suffix in _ALSO_FOR_PROSE and (_PAPERWORK.fullmatch(stem) or holds_curves(Path(entry))):
            continue
        elif suffix in _ALSO_FOR_PROSE and not _has_numbers(Path(entry)):
            numberless.append(Path(entry))
        elif suffix in SUFFIXES and is_cloud_file(Path(entry)):
            suffixes.add(suffix)
            yield (*parts, entry.name)
    for path in numberless:
        if path.suffix.lower() in suffixes:  # among clouds of its kind, it may be a damaged one
            warn(path, "skipped, as it has no rows of numbers")


def holds_curves(path: Path) -> bool:
    """Whether it is the table that a run leaves, which is the one file of a run that could pass for a cloud."""
    if path.name != CURVES_FILE:
        return False
    with naming(path), path.open("rb") as file:
        return re.fullmatch(rb"epoch,loss,.*learning_rate,points,seconds\s*", file.readline(1024)) is not None


def _has_numbers(path: Path) -> bool:
    """Tell a table of points from notes and lists of names."""
    try:
        with path.open("rb") as file:
            start = file.read(8192)
    except OSError:
        return True  # reading it will say what is wrong
    # Dropping the zero bytes lets the pattern see UTF-16 too.
    return _THREE_NUMBERS.search(start.replace(b"\0", b"")) is not None


def _read_layout(root: Path, examples: dict[Parts, str]) -> dict[Parts, Place]:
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
            _normalised(others[0]) if others else None,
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
