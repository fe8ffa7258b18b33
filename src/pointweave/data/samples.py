"""The files of a data folder, read once: a few facts about each in memory, and its pool in the cache."""

import json
import warnings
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
from pointweave.data.fingerprints import fingerprint
from pointweave.data.folders import Entry
from pointweave.data.preprocessing import pool_size, prepare
from pointweave.errors import PointweaveError
from pointweave.io import Cloud


class PointLabels(NamedTuple):
    distinct: list[Label]
    codes: Tensor  # For each point, its label's place among the distinct ones, or -1.


def point_labels(cloud: Cloud) -> PointLabels:
    if cloud.labels is None:
        return PointLabels([], torch.full((len(cloud.points),), -1))
    values, codes = np.unique(cloud.labels, return_inverse=True)
    real = values != (-1 if values.dtype.kind == "i" else "")
    return PointLabels(values[real].tolist(), torch.from_numpy(np.where(real, real.cumsum() - 1, -1)[codes]))


@dataclass(frozen=True, eq=False)
class Sample:
    entry: Entry
    stamp: str  # Of its files, when they were read.
    count: int
    radius: float
    intensity: float  # The largest in the pool, if it is a feature.
    fingerprint: list[float]
    labels: list[Label]
    label_field: str | None
    features: list[str]  # Those that the file has, used or not.
    fields: list[str]


class Store:
    """Use it in a `with` block."""

    def __init__(
        self, dataset: Dataset, settings: Preprocessing, label: str | int | None, first_rows: int | None = None
    ) -> None:
        self._settings, self._label, self._first_rows = settings, label, first_rows
        self._cache = Cache(dataset.root, (pool_size(settings), settings.up, settings.features, label, first_rows))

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
        prepared = prepare(cloud, self._settings, entry.name)
        labels = point_labels(prepared.surface)
        facts = {
            "count": len(cloud.points),
            "radius": prepared.radius,
            "intensity": float(prepared.pool[:, -1].abs().max()) if "intensity" in self._settings.features else 0.0,
            "fingerprint": fingerprint(cloud, self._settings.up).tolist(),
            "labels": labels.distinct,
            "label_field": cloud.label_field,
            "features": cloud.features,
            "fields": list(cloud.fields),
            "warnings": [str(warning.message) for warning in caught],
        }
        table = torch.cat([prepared.pool, labels.codes[prepared.rows, None]], 1)
        return json.dumps(facts).encode() + b"\n" + table.numpy().tobytes()

    def pool(self, sample: Sample) -> tuple[Tensor, PointLabels]:
        arrays = self._record(sample.entry, sample.stamp).partition(b"\n")[2]
        table = torch.frombuffer(bytearray(arrays), dtype=torch.float32).view(-1, self._settings.channels + 1)
        return table[:, :-1], PointLabels(sample.labels, table[:, -1].long())
