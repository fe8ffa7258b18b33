"""The files of a data folder, read once: a few facts about each in memory, and its pool in the cache."""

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

from pointweave.config import Label, Preprocessing
from pointweave.data.cache import Cache, stamp_of
from pointweave.data.dataset import Dataset
from pointweave.data.fingerprints import fingerprints
from pointweave.data.folders import Entry
from pointweave.data.pools import pool_size
from pointweave.data.preprocessing import Prepared, intensity_level, prepare
from pointweave.errors import PointweaveError
from pointweave.io import Cloud


class PointLabels(NamedTuple):
    distinct: list[Label]
    codes: Tensor  # For each point, its label's place among the distinct ones, or -1.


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
    is_thinned: bool  # Whether it has more to show than its pool.
    radius: float  # In its own unit.
    unit: float | None
    up: str | None  # As its format declares.
    intensity: list[float]  # The level and the peak of the pool's, if it is a feature.
    fingerprints: list[list[float]]
    labels: list[Label]
    label_field: str | None
    features: list[str]  # Those that the file has, used or not.
    fields: list[str]


def by_group(samples: list[Sample]) -> dict[str | None, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.entry.group].append(sample)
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
        self.settings, self._label, self._first_rows, self._former = settings, label, first_rows, former or settings
        drawing = pool_size(settings), settings.model_dump(exclude={"points"})
        self._cache = Cache(dataset.root, (drawing, label, first_rows, self._former.up, self._former.gltf_up))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cache.close()

    def load(self, entries: Iterable[Entry]) -> tuple[list[Sample], list[str]]:
        """The samples, and what is wrong with each file that gave none."""
        samples, problems = [], []
        for entry in entries:
            try:
                stamp = stamp_of(entry.path)
                facts = json.loads(self._record(entry, stamp).partition(b"\n")[0])
            except PointweaveError as error:
                problems.append(str(error))
                continue
            for message in facts.pop("warnings"):
                warnings.warn(message, stacklevel=1)
            samples.append(Sample(entry, stamp, **facts))
        return samples, list(dict.fromkeys(problems))  # The clouds of a damaged batch share one.

    def pool(self, sample: Sample) -> tuple[Tensor, PointLabels]:
        arrays = self._record(sample.entry, sample.stamp).partition(b"\n")[2]
        table = torch.frombuffer(bytearray(arrays), dtype=torch.float32).view(-1, self.settings.channels + 1)
        return table[:, :-1], PointLabels(sample.labels, table[:, -1].long())

    def _record(self, entry: Entry, stamp: str) -> bytes:
        """A line of facts in JSON, then the pool with its labels."""
        key = Path(entry.name).absolute(), entry.reader, stamp
        if (record := self._cache.get(key)) is None:
            if stamp_of(entry.path) != stamp:
                raise PointweaveError(f"{entry.name}: has changed since it was read, and its copy has left the cache")
            self._cache.put(key, record := self._parse(entry))
        return record

    def _parse(self, entry: Entry) -> bytes:
        with warnings.catch_warnings(record=True, action="always") as caught:  # Kept, so that every run shows them.
            cloud = entry.read(self._label, self._first_rows)
        prepared = prepare(cloud, self.settings, entry.name)
        pool, labels = prepared.pool, surface_labels(prepared)
        has_intensity = "intensity" in self.settings.features
        facts = {
            "checksum": _checksum(cloud, self.settings.features),
            "count": len(cloud.points),
            "is_thinned": cloud.is_mesh or len(cloud.points) > pool_size(self.settings),
            "radius": prepared.own_radius,
            "unit": cloud.unit,
            "up": cloud.up,
            "intensity": [float(intensity_level(pool)), float(pool[:, -1].abs().max())] if has_intensity else [],
            "fingerprints": fingerprints(cloud, self.settings, self._former).tolist(),
            "labels": labels.distinct,
            "label_field": cloud.label_field,
            "features": cloud.features,
            "fields": list(cloud.fields),
            "warnings": [str(warning.message) for warning in caught],
        }
        table = torch.cat([pool, labels.codes[prepared.rows, None]], 1)
        return json.dumps(facts).encode() + b"\n" + table.numpy().tobytes()


def _checksum(cloud: Cloud, features: tuple[str, ...]) -> int:
    """Of the cloud as read, and not of its pool, so that a run outlasts a change in how pools are drawn."""
    checksum = 0
    for name in "stored_points", "faces", "labels", "face_labels", *features:
        if (values := getattr(cloud, name)) is not None:
            checksum = zlib.crc32(values.tobytes(), checksum)
    return checksum
