"""The land that a model has learnt, as columns, so that it is never scored there.

A footprint has a row for each column: the scan's number, the column's side, its box as far as labels were used in it,
and the heights of its lowest and highest points. The heights tell a scan that was cut or thinned in another way from a
different one that merely shares its local coordinates.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pointweave.data.scenes.areas import each_block
from pointweave.data.scenes.squares import Squares
from pointweave.sampling.scenes.frames import CELL, Frame
from pointweave.sampling.scenes.patches import Patches

SCAN, SIDE, LOW, HIGH = 0, 1, 6, 7
_FIRST, _LAST = slice(2, 4), slice(4, 6)  # The box's corners.
NO_FOOTPRINT = np.empty((0, 8))
_MOST_COLUMNS, _LEAST_CELLS = 16_000, 8
_ON_A_MAP = 20_000  # Metres. Coordinates this large are no scan's own.
_TOLERANCE = 1 / 12  # Of a column's side.
_MOST_MISFITS, _FEWEST_MATCHES = 0.12, 0.3


def column_side(grid: float, area: float) -> float:
    """In metres, for so many square metres of land."""
    return max(_LEAST_CELLS * grid, (area / _MOST_COLUMNS) ** 0.5)


def _extremes(keys: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = keys.argsort()
    distinct, firsts = np.unique(keys[order], return_index=True)
    return distinct, np.minimum.reduceat(lows[order], firsts), np.maximum.reduceat(highs[order], firsts)


def _boxes(squares: Squares, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The keys of the columns that these points lie in, and the two corners (n, 3) of the points in each."""
    parts = [_extremes(squares.keys(metres), metres, metres) for metres in blocks if len(metres)]
    if not parts:
        return np.empty(0, np.int64), np.empty((0, 3)), np.empty((0, 3))
    return _extremes(*map(np.concatenate, zip(*parts, strict=True)))


def footprint_of(
    patches: Patches, frame: Frame, side: float, is_used: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Of the rows of one tile that `is_used` picks."""
    squares = Squares(side)
    keys, lows, highs = _boxes(squares, (frame.metres(rows[:, :3]) for rows in each_block(patches)))
    used, firsts, lasts = _boxes(squares, (frame.metres(rows[is_used(rows), :3]) for rows in each_block(patches)))
    if not len(used):
        return NO_FOOTPRINT
    corners = squares.corners(used)
    rounding = frame.grid / CELL
    first = np.maximum(corners, firsts[:, :2].min(0) - rounding)
    last = np.minimum(corners + side, lasts[:, :2].max(0) + rounding)
    places = keys.searchsorted(used)
    return np.column_stack(
        [np.zeros(len(used)), np.full(len(used), side), first, last, lows[places, 2], highs[places, 2]]
    )


def joined(footprints: Sequence[np.ndarray]) -> np.ndarray:
    """With the scans of each told from those of the others."""
    parts, scans = [NO_FOOTPRINT], 0.0
    for footprint in footprints:
        if len(footprint):
            parts.append(footprint + scans * (np.arange(footprint.shape[1]) == SCAN))
            scans = parts[-1][:, SCAN].max() + 1
    return np.concatenate(parts)


class _Columns:
    """Those of one scan."""

    def __init__(self, rows: np.ndarray) -> None:
        self.squares = Squares(float(rows[0, SIDE]))
        keys = self.squares.keys((rows[:, _FIRST] + rows[:, _LAST]) / 2)
        self.keys, self.rows = np.sort(keys), rows[keys.argsort()]

    def holds(self, metres: np.ndarray) -> np.ndarray:
        own = self.rows[self.keys.searchsorted(self.squares.keys(metres)).clip(0, len(self.keys) - 1)]
        return ((metres[:, :2] >= own[:, _FIRST]) & (metres[:, :2] <= own[:, _LAST])).all(1)

    def are_in(self, patches: Patches, frame: Frame) -> bool:
        """Whether the tile shows the same land. If so, the sparser of the two stays within the other's heights."""
        if not patches.runs(frame.box(np.array([self.rows[:, _FIRST].min(0), self.rows[:, _LAST].max(0)]))):
            return False
        blocks = (frame.metres(rows[:, :3]) for rows in each_block(patches))
        keys, lows, highs = _boxes(self.squares, (metres[self.holds(metres)] for metres in blocks))
        if not len(keys):
            return False
        known = self.rows[self.keys.searchsorted(keys).clip(0, len(self.keys) - 1)]
        beyond = np.stack([known[:, LOW] - lows[:, 2], highs[:, 2] - known[:, HIGH]], 1) / self.squares.side
        if np.abs(known[:, _FIRST]).max() > _ON_A_MAP:
            return True
        relief = np.maximum(highs[:, 2] - lows[:, 2], known[:, HIGH] - known[:, LOW]) / self.squares.side
        if (stands_out := relief > 3 * _TOLERANCE).any():  # One flat floor is like any other.
            beyond = beyond[stands_out]
        misfits = min((beyond > _TOLERANCE).any(1).mean(), (beyond < -_TOLERANCE).any(1).mean())
        return bool(misfits < _MOST_MISFITS and (np.abs(beyond) < 0.5).all(1).mean() > _FEWEST_MATCHES)


class Seen:
    """Tells which points of a tile lie in a footprint."""

    def __init__(self, footprint: np.ndarray, patches: Patches, frame: Frame) -> None:
        scans = (_Columns(footprint[footprint[:, SCAN] == scan]) for scan in np.unique(footprint[:, SCAN]))
        self._scans = [columns for columns in scans if columns.are_in(patches, frame)]

    def __call__(self, metres: np.ndarray) -> np.ndarray:
        return np.any([np.zeros(len(metres), bool), *(columns.holds(metres) for columns in self._scans)], axis=0)
