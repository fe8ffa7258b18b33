"""Finding the clouds in a data folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pointweave.config.terms import CURVES_FILE, OUTPUT_FOLDER, OUTPUT_NAME
from pointweave.data.layout import Parts, Split, normalised, read_layout
from pointweave.data.seal import is_output
from pointweave.errors import naming, warn
from pointweave.io import SUFFIXES, Cloud, cloud_name, is_cloud_file, read, side_files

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
    places = read_layout(root, {above: parts[len(above)] for parts, above in folders.items()})
    return [Entry(root.joinpath(*parts), *places[above]) for parts, above in folders.items()]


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
    return sorted(entries, key=lambda entry: normalised(entry.name))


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
