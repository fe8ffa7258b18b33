"""What `DATA` stands for: a folder, or a benchmark's name."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from pointweave.config import Axis
from pointweave.data.folders import Entry, read_label_names, scan


@dataclass(frozen=True)
class Dataset:
    name: str  # Fit to name a run folder.
    root: Path
    entries: list[Entry]
    label_names: dict[int, str] = field(default_factory=dict)
    up: Axis | None = None  # Known only for an official release.
    benchmark: str | None = None  # Its name, if this is the whole of an official release.


def open_dataset(source: str | os.PathLike[str], *, progress: bool = False) -> Dataset:
    root = Path(source)
    return Dataset(root.resolve().name, root, scan(root), read_label_names(root))
