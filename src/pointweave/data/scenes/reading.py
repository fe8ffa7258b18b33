"""Reading a tile, a chunk at a time, into patches on disk."""

import zlib
from typing import NamedTuple

import numpy as np

from pointweave.config import Preprocessing
from pointweave.config.terms import Label
from pointweave.data.samples import point_labels
from pointweave.errors import PointweaveError
from pointweave.io import Cloud
from pointweave.io.spill import Spill
from pointweave.sampling.rows import labels_of
from pointweave.sampling.scenes.crops import OPTIONAL_FEATURES
from pointweave.sampling.scenes.patches import Patches
from pointweave.sampling.scenes.rows import CODE, rows_of, values_of
from pointweave.sampling.scenes.tiles import Tile

_MOST_LABELS = 1000
# A field is on another scale if its mean is so many deviations away, or its deviation so many times wider or narrower.
_FARTHEST_MEAN, _WIDER, _NARROWER = 4, 8, 30


class LabelBook:
    """Gives each label a code as it turns up."""

    def __init__(self) -> None:
        self.labels: list[Label | None] = []  # None for one that has since been found to mean "unlabelled".

    def codes_of(self, cloud: Cloud, settings: Preprocessing, origin: str) -> np.ndarray:
        distinct, places = point_labels(labels_of(cloud, settings), len(cloud.points))
        if len({*self.labels, *distinct}) > _MOST_LABELS:
            raise PointweaveError(
                f"{origin}: has over {_MOST_LABELS:,} different labels in {cloud.label_field!r}, which can be no "
                "classes; --label names another field"
            )
        self.labels += [label for label in distinct if label not in self.labels]
        return np.array([*map(self.labels.index, distinct), -1], np.int32)[places.numpy()]


class Stored(NamedTuple):
    """A chunk, once it is on disk."""

    rows: range  # In the spill.
    owners: np.ndarray  # For each of its points, which of those rows stands for it, or -1.
    codes: np.ndarray | None  # Of each point's own label.


class TileReader:
    def __init__(self, tile: Tile, settings: Preprocessing, spill: Spill, book: LabelBook | None = None) -> None:
        """Labels are read only if there is a `book`."""
        self.tile, self._settings, self._book = tile, settings, book
        self.patches = Patches(spill)
        self.checksum = 0  # Of what it gives to training.
        self.has_las_classes = False
        self._needed = {name: own for name, own in settings.columns.items() if name not in OPTIONAL_FEATURES}
        self._sums = {name: np.zeros(3) for name in self._needed}

    def add(self, cloud: Cloud) -> Stored:
        rows, usable = rows_of(cloud, self.tile, self._settings)
        codes = None
        if self._book:
            codes = self._book.codes_of(cloud, self._settings, self.tile.scan.name)
            rows[:, CODE] = codes[usable]
            self.checksum = zlib.crc32(rows, self.checksum)
            self.has_las_classes = cloud.has_las_labels
        for name, columns in self._needed.items():
            values = values_of(rows)[:, columns.start].astype(np.float64)
            values = values[np.isfinite(values)]
            self._sums[name] += np.array([len(values), values.sum(), values @ values])
        stored, places = self.patches.add(rows)
        owners = np.full(len(cloud.points), -1, np.int32)
        owners[usable] = places
        return Stored(stored, owners, codes)

    def scale_of(self, name: str) -> tuple[float, float]:
        """The mean and the standard deviation of a field that the network needs."""
        count, total, squares = self._sums[name].tolist()
        if not count:
            raise PointweaveError(f"{self.tile.scan.name}: has no {name}, and the model takes it as input")
        return total / count, max(squares / count - (total / count) ** 2, 0) ** 0.5

    def check(self, fields: dict[str, tuple[float, float]]) -> None:
        """Once all is read: that it has what the network cannot do without, and on the scales of `fields`."""
        for name in self._needed:
            mean, deviation = self.scale_of(name)
            if name in fields:
                usual, spread = fields[name]
                is_odd = abs(mean - usual) > _FARTHEST_MEAN * spread or deviation > _WIDER * spread
                if is_odd or 1e-6 * abs(mean) < deviation < spread / _NARROWER:
                    raise PointweaveError(
                        f"{self.tile.scan.name}: its {name} is about {mean:.3g} ± {deviation:.3g}, but the training "
                        f"files' is {usual:.3g} ± {spread:.3g}; bring it to that scale"
                    )
