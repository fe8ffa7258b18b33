"""From a path to a cloud."""

import stat
from dataclasses import replace
from pathlib import Path

from pointweave.errors import naming
from pointweave.io.cloud import Cloud, interpret
from pointweave.io.formats import format_of
from pointweave.io.limits import check_size
from pointweave.io.side import with_side_labels
from pointweave.io.table import Table


def read(path: str | Path, label: str | int | None = None) -> Cloud:
    """Read a point cloud or mesh. `label` picks the field of labels by name, or by column: 1 is first, -1 last."""
    path = Path(path)
    with naming(path):
        return interpret(read_table(path, side_labels=label is None), path, label)


def check_file(path: Path) -> int:
    """Its size, if it is an ordinary file of a known kind, and not empty."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("is a folder, not a file" if path.is_dir() else "is not an ordinary file")
    format_of(path)
    if not status.st_size:
        raise ValueError("is empty")
    return status.st_size


def read_table(path: Path, *, side_labels: bool) -> Table:
    """A file's columns, before they are given a meaning."""
    with naming(path):
        check_size(check_file(path))
        file_format = format_of(path)
        table = replace(file_format.read(path), format_name=file_format.__name__)
        return with_side_labels(table, path) if side_labels else table
