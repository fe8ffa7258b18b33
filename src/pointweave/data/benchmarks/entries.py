"""The clouds of the official point releases, whose columns are known and need no guessing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pointweave.data.benchmarks.labels import PARTS
from pointweave.data.folders import Entry
from pointweave.data.layout import Split
from pointweave.errors import PointweaveError, naming
from pointweave.io import Cloud, names
from pointweave.io.cloud import interpret
from pointweave.io.reading import read_table
from pointweave.io.table import Columns, Table, named

_MOST_CLOUDS = 100_000  # In one HDF5 file.
_ARRAYS = {"/data", "/label", "/normal", "/pid"}


@dataclass(frozen=True)
class ReleaseEntry(Entry, ABC):
    official: bool = field(default=True, kw_only=True)  # False for other data that borrows a release's layout.

    @property
    def reader(self) -> str:
        return f"{super().reader} {self.official}"

    @abstractmethod
    def columns(self) -> Columns: ...

    def read(self, label: str | int | None = None, first_rows: int | None = None) -> Cloud:
        with naming(self.name):
            columns = self.columns()
            if "part" in columns:
                _check_parts(columns["part"], PARTS[str(self.group)], self.group)
            rows = slice(first_rows if self.official else None)
            return interpret(Table({name: values[rows] for name, values in columns.items()}), self.name, label)


def _check_parts(found: np.ndarray, known: tuple[int, ...], category: str | None) -> None:
    if len(strays := found[~np.isin(found, known)]):
        raise ValueError(f"has the part id {strays[0]}, but those of {category} are {known[0]} to {known[-1]}")


@dataclass(frozen=True)
class TextEntry(ReleaseEntry):
    headings: tuple[str, ...]

    def columns(self) -> Columns:
        found = list(read_table(self.path, side_labels=False).columns.values())
        if len(found) != len(self.headings) or any(values.dtype.kind not in "iuf" for values in found):
            raise ValueError(f"should have {len(self.headings)} numbers in each row: {' '.join(self.headings)}")
        return dict(zip(self.headings, found, strict=True))


@dataclass(frozen=True)
class PointsAndLabelsEntry(ReleaseEntry):
    """ShapeNetPart's first release, where a side file counts the parts from 1 within each category."""

    def columns(self) -> Columns:
        columns = dict(read_table(self.path, side_labels=True).columns)
        parts = PARTS[str(self.group)]
        if (own := columns.pop("label", None)) is None:
            raise ValueError(f"has no labels in points_label/{self.path.stem}.seg")
        if tuple(columns) != tuple(names.XYZ):
            raise ValueError("should have 3 numbers in each row: x y z")
        _check_parts(own, tuple(range(1, len(parts) + 1)), self.group)
        return columns | {"part": own - 1 + parts[0]}


class BatchFile:
    """An HDF5 file of many clouds. Its points are inflated once, when the first is read, and then stay in memory."""

    def __init__(self, path: Path) -> None:
        from pointweave.io.formats.hdf5 import opened

        self.path = path
        with naming(path):
            with opened(path, only=_ARRAYS) as datasets:
                arrays = {dataset.name[1:]: dataset for dataset in datasets if dataset.dtype.kind in "iuf"}
                shapes = {name: dataset.shape for name, dataset in arrays.items()}
                self._labels = arrays["label"][()].ravel() if "label" in arrays else np.empty(0)
            _check_shapes(shapes)
        self.has_parts = "pid" in shapes

    def entries(self, split: Split, groups: tuple[str, ...]) -> list[Entry]:
        if len(strays := self._labels[~np.isin(self._labels, range(len(groups)))]):
            raise PointweaveError(f"{self.path}: has the label {strays[0]}, but there are names for {len(groups)}")
        return [BatchEntry(self.path, split, groups[int(own)], index, self) for index, own in enumerate(self._labels)]

    def columns(self, index: int) -> Columns:
        if isinstance(arrays := self._arrays, str):
            raise PointweaveError(arrays)
        columns = named(names.XYZ, arrays["data"][index])
        if "normal" in arrays:
            columns |= named(names.NORMALS, arrays["normal"][index])
        return columns | ({"part": arrays["pid"][index]} if "pid" in arrays else {})

    @cached_property
    def _arrays(self) -> Columns | str:
        """Or what is wrong with them, so that a damaged file is not tried again for each of its clouds."""
        from pointweave.io.formats.hdf5 import opened

        try:
            with naming(self.path), opened(self.path, only=_ARRAYS) as datasets:
                return {one.name[1:]: one[()] for one in datasets if one.name in ("/data", "/normal", "/pid")}
        except PointweaveError as error:
            return str(error)


def _check_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    if absent := [name for name in ("data", "label") if name not in shapes]:
        raise ValueError(f"has no array of numbers called '{absent[0]}'")
    if len(data := shapes["data"]) != 3 or data[2] != 3:
        raise ValueError(f"has 'data' of shape {data}, where (clouds, points, 3) is needed")
    if data[0] > _MOST_CLOUDS:
        raise ValueError(f"has {data[0]:,} clouds, and the limit is {_MOST_CLOUDS:,}")
    for name, allowed in {"label": [data[:1], (data[0], 1)], "normal": [data], "pid": [data[:2]]}.items():
        if name in shapes and shapes[name] not in allowed:
            raise ValueError(f"has '{name}' of shape {shapes[name]}, where {allowed[0]} is needed")


@dataclass(frozen=True)
class BatchEntry(ReleaseEntry):
    index: int
    batch: BatchFile = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        return f"{self.path}[{self.index}]"

    def columns(self) -> Columns:
        return self.batch.columns(self.index)
