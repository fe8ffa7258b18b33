"""Many clouds held as arrays: in memory, or in one HDF5 or NPZ file."""

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.data.folders import Entry
from pointweave.errors import PointweaveError, blaming, naming
from pointweave.io import Cloud, names
from pointweave.io.arrays import Unread, table_from_arrays
from pointweave.io.cloud import interpret
from pointweave.io.formats import format_of
from pointweave.io.limits import check_size
from pointweave.io.roles import as_labels

_PER_CLOUD = "y", "target", "targets", "category", "categories"  # Other names for labels that are one a cloud.
_FEATURES = {"normal": "normals", "normals": "normals", "color": "colour", "colors": "colour", "rgb": "colour"}


@dataclass(frozen=True)
class ArrayEntry(Entry):
    index: int | str
    cloud: Cloud = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        return f"{self.path}{os.sep}{self.index}"

    def stamp(self) -> str:
        digest = hashlib.sha256()
        for name in "stored_points", "faces", "labels", "face_labels", "normals", "colour", "intensity", "withheld":
            if (values := getattr(self.cloud, name)) is not None:
                digest.update(name.encode() + np.asarray(values).tobytes())
        return digest.hexdigest()

    def read(self, label: str | int | None = None, first_rows: int | None = None) -> Cloud:
        return self.cloud


def as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # A tensor. It is widened on the host, as Apple's GPU has no float64.
        values = values.detach().cpu()
        return (values.double() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def as_cloud(source: Any) -> Cloud:
    return source if isinstance(source, Cloud) else Cloud.from_array(as_array(source))


def entries_of(root: Path, clouds: Any, labels: Any, categories: Any = None) -> list[Entry]:
    with blaming(root, ValueError, TypeError):
        categories = [None] * len(clouds) if categories is None else categories
        if not 0 < len(clouds) == len(labels) == len(categories):
            raise ValueError(
                f"has {len(clouds):,} clouds, and needs as many labels and categories, not {len(labels):,}"
            )
    entries: list[Entry] = []
    for index, (source, label, category) in enumerate(zip(clouds, labels, categories, strict=True)):
        with blaming(root / str(index), ValueError, TypeError, PointweaveError):
            cloud = as_cloud(source)
            own = as_array(label)
            if own.size == 1 and len(cloud.points) > 1:
                cloud = replace(cloud, labels=None, face_labels=None)
                category = own
            elif own.size == len(cloud.points):
                cloud = replace(cloud, labels=_as_labels(own), label_field="labels")
            else:
                raise ValueError(f"has {len(cloud.points):,} points, but labels of shape {own.shape}")
            entries.append(ArrayEntry(root, None, None if category is None else _as_name(category), index, cloud))
    return entries


def _as_labels(values: np.ndarray) -> np.ndarray:
    if (labels := as_labels(values.astype(str).ravel() if values.dtype.kind in "OT" else values.ravel())) is None:
        raise ValueError("has labels that are neither whole numbers nor words")
    return labels


def _as_name(value: Any) -> str:
    if (name := str(_as_labels(as_array(value))[0])) in ("", "-1"):
        raise ValueError("has no label")
    return name


def _clouds_among(arrays: list[Unread]) -> Unread | None:
    batches = [one for one in arrays if len(one.shape) == 3 and one.shape[0] > 1 and one.shape[2] >= 3]
    batches = [one for one in batches if names.key(one.name) not in _FEATURES]
    return batches[0] if len(batches) == 1 else None


@contextmanager
def _arrays_in(path: Path) -> Iterator[list[Unread]]:
    with naming(path):
        if path.suffix.lower() in (".h5", ".hdf5", ".npz"):
            with format_of(path).unread_arrays(path) as arrays:
                yield arrays
        else:
            yield []


def is_batch(path: Path) -> bool:
    """Whether the file has one array (n, N, 3 or more), and labels for each of its clouds or of their points."""
    with warnings.catch_warnings(action="ignore"), _arrays_in(path) as arrays:
        return bool((clouds := _clouds_among(arrays)) and any(_labels_among(arrays, clouds)))


def _labels_among(arrays: list[Unread], clouds: Unread) -> tuple[Unread | None, Unread | None]:
    """Those for each cloud, and those for each point."""

    def find(*shapes: tuple[int, ...]) -> Unread | None:
        fitting = {one.name: one for one in arrays if one.shape in shapes}
        name = names.find("label", fitting) or next((name for name in fitting if names.key(name) in _PER_CLOUD), None)
        return fitting.get(name or "")

    count, size, _ = clouds.shape
    return find((count,), (count, 1)), find((count, size), (count, size, 1))


def read_batch(path: Path) -> list[Entry]:
    """Labels for points make those for whole clouds the objects' categories."""
    with _arrays_in(path) as arrays:
        clouds = _clouds_among(arrays)
        assert clouds is not None
        of_clouds, of_points = _labels_among(arrays, clouds)
        features = {_FEATURES.get(names.key(one.name)): one for one in arrays if one.shape == (*clouds.shape[:2], 3)}
        features.pop(None, None)
        check_size(sum(one.outline.nbytes for one in (clouds, of_clouds, of_points, *features.values()) if one))
        columns = {"points": clouds.load()} | {str(name): one.load() for name, one in features.items()}
        tables = (table_from_arrays({name: own[i] for name, own in columns.items()}) for i in range(clouds.shape[0]))
        sources = [interpret(table, path) for table in tables]
        labels = [one.load() for one in (of_points, of_clouds) if one]
    return entries_of(path, sources, *labels)
