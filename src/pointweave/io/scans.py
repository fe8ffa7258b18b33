"""Whole scans. A LAS or LAZ file is read a chunk at a time, and so may have any size. Any other is one chunk."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.errors import naming
from pointweave.io.axes import Axes
from pointweave.io.cloud import Cloud, finite_rows, interpret
from pointweave.io.failures import Refusal
from pointweave.io.reading import check_file, read

MAX_SCAN_POINTS = 2_000_000_000
_FIRST_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Scan:
    """What is known of a scan before its points are read. Coordinates are as the file has them."""

    name: str
    path: Path | None
    label: str | int | None  # The field of its labels, if that has to be said.
    count: int
    bounds: np.ndarray  # (2, 3). A LAS file's are those that its header declares.
    inside: np.ndarray  # (3,): a place among its points, which no stray has moved.
    axes: Axes
    up: str | None
    held: Cloud | None = field(default=None, repr=False)  # Where there is no file to read again.
    header: Any = field(default=None, repr=False)  # Of a LAS file.

    def whole(self) -> Cloud:
        return self.held or read(str(self.path), self.label)

    def records(self, processes: int = 1) -> Iterator[np.ndarray]:
        """Of a LAS file."""
        from pointweave.io.formats.las.records import record_chunks

        with naming(self.name):
            yield from record_chunks(Path(str(self.path)), processes)

    def cloud_of(self, records: np.ndarray) -> Cloud:
        from pointweave.io.formats.las.reading import table_of

        with naming(self.name):
            return interpret(table_of(records, self.header, self.axes), self.name, self.label)

    def chunks(self, processes: int = 1) -> Iterator[Cloud]:
        return map(self.cloud_of, self.records(processes)) if self.header else iter([self.whole()])


def is_las(path: Path) -> bool:
    return path.suffix.lower() in (".las", ".laz")


def open_scan(source: Path | Cloud, label: str | int | None = None, name: str | None = None) -> Scan:
    if isinstance(source, Cloud):
        return _of_cloud(source, name or "the array", None, label)
    if not is_las(source):
        return _of_cloud(read(source, label), name or str(source), source, label)
    with naming(name or source):
        check_file(source)
        return _of_las(source, name or str(source), label)


def _of_cloud(cloud: Cloud, name: str, path: Path | None, label: str | int | None) -> Scan:
    points = cloud.points[finite_rows(cloud.points)]
    with naming(name):
        if not len(points):
            raise ValueError("has no point with three coordinates")
    bounds = np.array([[reduce(axis) for axis in points.T] for reduce in (np.min, np.max)])
    inside = np.median(points[:: len(points) // _FIRST_POINTS + 1], axis=0)
    return Scan(name, path, label, len(cloud.points), bounds, inside, cloud.axes, cloud.up, None if path else cloud)


def _of_las(path: Path, name: str, label: str | int | None) -> Scan:
    from pointweave.io.formats.las.reading import read_header, table_of
    from pointweave.io.formats.las.records import next_records, opened
    from pointweave.io.formats.las.systems import declared_axes

    header = read_header(path)
    if header.point_count > MAX_SCAN_POINTS:
        raise Refusal(f"has {header.point_count:,} points, and the limit is {MAX_SCAN_POINTS:,}; cut it into tiles")
    with opened(path) as reader:
        records = next_records(reader, _FIRST_POINTS)
    first = interpret(table_of(records, header, declared_axes(path, header)), path, label)
    points = first.points[finite_rows(first.points)]
    inside = np.median(points, axis=0) if len(points) else np.nan_to_num(header.maxs, posinf=0, neginf=0)
    bounds = np.array([header.mins, header.maxs])
    if not (np.isfinite(bounds).all() and (abs(inside - inside.clip(*bounds)) <= header.scales).all()):
        bounds = np.array([inside, inside])  # The header's are false, so the file is taken to adjoin no other.
    return Scan(name, path, label, header.point_count, bounds, inside, first.axes, None, header=header)
