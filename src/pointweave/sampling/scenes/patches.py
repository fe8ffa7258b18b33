"""A tile's rows on disk, where those of any box can be read without the rest, in whatever order they came."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pointweave.io.spill import Spill
from pointweave.sampling.scenes.frames import DISTRICT, PATCH, Box
from pointweave.sampling.scenes.rows import thin

_BLOCK_POINTS = 400_000
_SHIFT = PATCH.bit_length() - 1
_ROW = 2**20  # From a patch's key to that of the patch east of it.


def _keys(rows: np.ndarray) -> np.ndarray:
    return (rows[:, 0] >> _SHIFT).astype(np.int64) * _ROW + (rows[:, 1] >> _SHIFT)


class _Chunk(NamedTuple):
    """Rows that came together, sorted by patch."""

    keys: np.ndarray
    starts: np.ndarray  # In the spill: of each patch, and then the end.


class Found(NamedTuple):
    rows: np.ndarray  # Thinned.
    own: np.ndarray  # For each of the tile's own rows in the spill, which of `rows` stands for it.


class Patches:
    def __init__(self, spill: Spill) -> None:
        self.spill = spill
        self._chunks: list[_Chunk] = []
        self._counts = Counter[int]()  # Before thinning, which goes by chunk and so by the file's order.

    def add(self, rows: np.ndarray) -> tuple[range, np.ndarray]:
        """Where the thinned rows now lie in the spill, and which of those stands for each of `rows`."""
        kept, spots = thin(rows)
        if not len(kept):
            return range(0), spots
        keys = _keys(rows)[kept]
        order = keys.argsort(stable=True)
        stored = self.spill.append(rows.take(kept[order], 0))
        keys = keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
        self._chunks.append(_Chunk(keys[firsts], stored.start + np.append(firsts, len(keys))))
        counts = np.add.reduceat(np.bincount(spots)[order], firsts)
        self._counts.update(dict(zip(keys[firsts].tolist(), counts.tolist(), strict=True)))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return stored, places[spots]

    def runs(self, box: Box) -> list[list[range]]:
        """For each chunk that has any, its runs of rows in the patches that `box` touches."""
        eastward = np.arange(box.west >> _SHIFT, ((box.east - 1) >> _SHIFT) + 1) * _ROW
        limits = np.stack([eastward + (box.south >> _SHIFT), eastward + ((box.north - 1) >> _SHIFT) + 1], 1)
        ends = (chunk.starts[chunk.keys.searchsorted(limits)].tolist() for chunk in self._chunks)
        return [runs for own in ends if (runs := [range(start, stop) for start, stop in own if start < stop])]

    def read(self, box: Box) -> Found:
        """The points of all the patches that `box` touches."""
        chunks = self.runs(box)
        rows = self.spill.read(*(run for chunk in chunks for run in chunk))
        if len(chunks) <= 1:
            return Found(rows, np.arange(len(rows)))
        kept, spots = thin(rows)
        return Found(rows.take(kept, 0), spots)

    def blocks(self) -> list[tuple[Box, int]]:
        """Boxes of whole patches that hold each point once, with their counts. Denser points make smaller boxes."""
        districts = defaultdict(list)
        for key, count in sorted(self._counts.items()):
            east, north = divmod(key + _ROW // 2, _ROW)
            x, y = east * PATCH, (north - _ROW // 2) * PATCH
            districts[x // DISTRICT, y // DISTRICT].append((x, y, count))
        return [block for patches in districts.values() for block in _halved(np.array(patches))]


def _halved(patches: np.ndarray) -> Iterator[tuple[Box, int]]:
    low, high, count = patches[:, :2].min(0), patches[:, :2].max(0) + PATCH, int(patches[:, 2].sum())
    if count <= _BLOCK_POINTS or len(patches) == 1:
        yield Box(*low.tolist(), *high.tolist()), count
        return
    axis = (high - low).argmax()
    is_low = patches[:, axis] + PATCH <= (low[axis] + high[axis]) // 2
    yield from _halved(patches[is_low])
    yield from _halved(patches[~is_low])


class Scene(NamedTuple):
    """A tile among its neighbours."""

    patches: Patches
    neighbours: Sequence[Patches] = ()

    def around(self, box: Box) -> Found:
        rows, own = self.patches.read(box)
        borrowed = [patches.read(box).rows for patches in self.neighbours]
        return Found(np.concatenate([rows, *borrowed]) if any(map(len, borrowed)) else rows, own)
