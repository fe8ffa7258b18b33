"""What `DATA` stands for: a folder, a scene, a file of many clouds, a benchmark's name, or `FOLDER:BENCHMARK`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pointweave.config.terms import Axis
from pointweave.data.arrays import entries_of, is_batch, read_batch
from pointweave.data.benchmarks import BENCHMARKS, canonical_name
from pointweave.data.benchmarks.labels import PART_NAMES, PARTS
from pointweave.data.benchmarks.releases import find_release
from pointweave.data.cache import hash_of
from pointweave.data.class_table import with_classes_from_table
from pointweave.data.folders import Entry, scan
from pointweave.data.label_ids import LabelIds, read_label_ids
from pointweave.data.scenes.squares import Fold
from pointweave.errors import blaming
from pointweave.io import SUFFIXES


@dataclass(frozen=True)
class Dataset:
    name: str  # Fit to name a run folder.
    root: Path
    entries: list[Entry]
    label_ids: LabelIds = field(default_factory=LabelIds)
    up: Axis | None = None  # Known only for an official release.
    benchmark: str | None = None  # Its name, if this is the whole of an official release.
    parts: dict[str, tuple[int, ...]] = field(default_factory=dict)  # Each category's labels, if a release fixes them.
    scores_absent_parts: bool = False  # ShapeNetPart's rule, by which a part that a shape rightly lacks scores 1.
    is_numbered: bool = False  # Whether classes that are all numbers go in their order, and not in that of their text.
    holds_objects_by_id: bool = False  # Whether its files have been split into their objects.
    fold: Fold | None = None  # Of scenes: the areas that are its test split.

    @property
    def label_names(self) -> dict[int, str]:
        return self.label_ids.names

    def digest(self) -> str:
        """Changes with any file."""
        return hash_of([(entry.split, entry.group, entry.stamp()) for entry in self.entries], 8)

    def relative_name(self, entry: Entry) -> str:
        """The same wherever the data lies."""
        return os.path.relpath(entry.name, self.root)


Data = str | os.PathLike[str] | Dataset


def parse_source(source: str | os.PathLike[str]) -> tuple[Path | None, str | None]:
    """The folder and the benchmark that `source` names. An existing folder wins over a name."""
    folder, _, last = os.fspath(source).rpartition(":")
    with blaming(source):
        if Path(source).is_dir() or Path(source).is_file() or not (name := canonical_name(last)):
            return Path(source), None
    return Path(folder) if folder else None, name


def name_of(root: Path | None, benchmark: str | None) -> str:
    path = Path(root or "").resolve()
    return benchmark or (path.stem if path.is_file() else path.name)


def dataset(clouds: Any, labels: Any, categories: Any = None) -> Dataset:
    """Data held in memory, for `train`, `evaluate` and `compare`.

    `clouds` is an (n, N, 3 or more) array, or a list of arrays or `Cloud`s of any sizes. `labels` has a number or a
    word for each cloud, or an array of them for each cloud's points. `categories` then says what each object is.
    """
    root = Path("arrays")
    return Dataset(root.name, root, entries_of(root, clouds, labels, categories), is_numbered=True)


def open_dataset(source: Data, *, progress: bool = False) -> Dataset:
    if isinstance(source, Dataset):
        return source
    root, wanted = parse_source(source)
    if root is None:
        from pointweave.data.benchmarks.download import fetch

        root = fetch(BENCHMARKS[str(wanted)], progress)
    name = name_of(root, wanted)
    if root.is_file() and is_batch(root):
        return Dataset(name, root, read_batch(root), is_numbered=True)
    if root.is_file() and root.suffix.lower() in SUFFIXES:
        return Dataset(name, root.parent, [Entry(root, None, None)], read_label_ids(root.parent))
    # A download lies one level deeper than unzipping leaves it.
    release = find_release(root, wanted, depth=2 if wanted else 1)
    if release is None:
        return Dataset(name, root, with_classes_from_table(root, scan(root)), read_label_ids(root))
    has_parts = release.benchmark.task == "segmentation"
    return Dataset(
        name,
        release.root,
        release.entries,
        label_ids=LabelIds(PART_NAMES if has_parts else {}),
        up=release.up,
        benchmark=release.benchmark.name if release.is_whole else None,
        parts=PARTS if has_parts else {},
        scores_absent_parts=has_parts,
    )
