"""The files of a data folder, read once: a few facts about each in memory, and its subset in the cache."""

import json
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pointweave.config import Preprocessing
from pointweave.config.terms import Label
from pointweave.data.bad_files import collecting
from pointweave.data.cache import Cache
from pointweave.data.dataset import Dataset
from pointweave.data.fingerprints import fingerprints
from pointweave.data.folders import Entry
from pointweave.errors import PointweaveError
from pointweave.io import Cloud
from pointweave.sampling.objects import EveryPoint
from pointweave.sampling.preparing import Prepared, intensity_level, prepare
from pointweave.sampling.subsets import subset_size

_SCORED_POINTS = 16_384


class PointLabels(NamedTuple):
    distinct: list[Label]
    codes: Tensor  # For each point, its label's place among the distinct ones, or -1.

    def sizes(self) -> Tensor:
        """How many points have each of the distinct labels."""
        return self.codes[self.codes >= 0].bincount(minlength=len(self.distinct))


def point_labels(labels: np.ndarray | None, count: int) -> PointLabels:
    if labels is None:
        return PointLabels([], torch.full((count,), -1))
    values, codes = np.unique(labels, return_inverse=True)
    real = values != (-1 if values.dtype.kind == "i" else "")
    return PointLabels(values[real].tolist(), torch.from_numpy(np.where(real, real.cumsum() - 1, -1)[codes]))


def surface_labels(prepared: Prepared) -> PointLabels:
    return point_labels(prepared.labels, len(prepared.surface.points))


@dataclass(frozen=True, eq=False)
class Sample:
    entry: Entry
    stamp: str  # Of its files, when they were read.
    checksum: int  # Of what they give to training.
    count: int
    is_thinned: bool  # Whether it has more to show than its subset.
    radius: float  # In its own unit.
    unit: float | None
    intensity: list[float]  # The level and the peak of the subset's, if it is a feature.
    fingerprints: list[list[float]]
    labels: list[Label]
    label_field: str | None
    features: list[str]  # Those that the file has, used or not.
    fields: list[str]
    subset_size: int
    is_mesh: bool

    @property
    def group(self) -> str | None:
        return self.entry.group


def by_group[T: (Sample, Entry)](samples: list[T]) -> dict[str | None, list[T]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    return groups


class Store:
    """Use it in a `with` block. `former` are the settings of a model that may have learnt some of the files."""

    def __init__(
        self,
        dataset: Dataset,
        settings: Preprocessing,
        label: str | int | None,
        first_rows: int | None = None,
        former: Preprocessing | None = None,
    ) -> None:
        self.settings = settings
        self._label, self._first_rows = label, first_rows
        self._former = former or settings
        drawing = subset_size(settings), settings.model_dump(exclude={"points"})
        self._cache = Cache(dataset.root, (drawing, label, first_rows, self._former.up, self._former.gltf_up))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cache.close()

    def load(self, entries: Iterable[Entry]) -> tuple[list[Sample], list[str]]:
        """The samples, and what is wrong with each file that gave none."""
        samples = []
        problems: list[str] = []
        for entry in entries:
            with collecting(problems):
                stamp = entry.stamp()
                facts = json.loads(self._record(entry, stamp).partition(b"\n")[0])
                for message in facts.pop("warnings"):
                    warnings.warn(message, stacklevel=1)
                samples.append(Sample(entry, stamp, **facts))
        return samples, list(dict.fromkeys(problems))  # The clouds of a damaged batch share one.

    def subset(self, sample: Sample) -> tuple[Tensor, PointLabels]:
        table = self._values(sample)[: self._subset_values(sample)].view(-1, self.settings.channels + 1)
        return table[:, :-1], PointLabels(sample.labels, table[:, -1].long())

    def scored_points(self, sample: Sample) -> tuple[Tensor, PointLabels]:
        """The points that validation scores, in the subset's frame: all, or a fair sample. None if it has no labels."""
        table = self._values(sample)[self._subset_values(sample) :].view(-1, 4)
        return table[:, :3], PointLabels(sample.labels, table[:, 3].long())

    def _values(self, sample: Sample) -> Tensor:
        arrays = self._record(sample.entry, sample.stamp).partition(b"\n")[2]
        return torch.frombuffer(bytearray(arrays), dtype=torch.float32)

    def _subset_values(self, sample: Sample) -> int:
        return sample.subset_size * (self.settings.channels + 1)

    def _record(self, entry: Entry, stamp: str) -> bytes:
        """A line of facts in JSON, then the subset and the scored points, with their labels."""
        key = Path(entry.name).absolute(), entry.reader, stamp
        if (record := self._cache.get(key)) is None:
            if entry.stamp() != stamp:
                raise PointweaveError(f"{entry.name}: has changed since it was read, and its copy has left the cache")
            self._cache.put(key, record := self._parse(entry))
        return record

    def _parse(self, entry: Entry) -> bytes:
        with warnings.catch_warnings(record=True, action="always") as caught:  # Kept, so that every run shows them.
            cloud = entry.read(self._label, self._first_rows)
        prepared = prepare(cloud, self.settings, entry.name)
        subset = prepared.subset
        labels = surface_labels(prepared)
        has_intensity = "intensity" in self.settings.features
        facts = {
            "checksum": _checksum(cloud, self.settings.features),
            "count": len(cloud.points),
            "is_thinned": cloud.is_mesh or len(cloud.points) > subset_size(self.settings),
            "radius": prepared.own_radius,
            "unit": cloud.unit,
            "intensity": [float(intensity_level(subset)), float(subset[:, -1].abs().max())] if has_intensity else [],
            "fingerprints": fingerprints(cloud, self.settings, self._former).tolist(),
            "labels": labels.distinct,
            "label_field": cloud.label_field,
            "features": cloud.features,
            "fields": list(cloud.fields),
            "subset_size": len(subset),
            "is_mesh": cloud.is_mesh,
            "warnings": [str(warning.message) for warning in caught],
        }
        tables = [torch.cat([subset, labels.codes[prepared.rows, None]], 1)]
        if labels.distinct:
            rows, points, _ = EveryPoint().place(prepared, prepared.surface)
            some = np.random.default_rng(0).choice(len(rows), min(len(rows), _SCORED_POINTS), replace=False)
            tables.append(torch.cat([points[some], labels.codes[rows[some], None]], 1))
        return b"".join([json.dumps(facts).encode(), b"\n", *(table.numpy().tobytes() for table in tables)])


def _checksum(cloud: Cloud, features: tuple[str, ...]) -> int:
    """Of the cloud as read, and not of its subset, so that a run outlasts a change in how subsets are drawn."""
    checksum = 0
    for name in "stored_points", "faces", "labels", "face_labels", *features:
        if (values := getattr(cloud, name)) is not None:
            checksum = zlib.crc32(values.tobytes(), checksum)
    return checksum
