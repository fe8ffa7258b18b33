"""Which scans adjoin, and so lend each other the points near their borders."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointweave.config import Preprocessing
from pointweave.io.scans import Scan
from pointweave.sampling.scenes.frames import Box, Frame, bounds_in_metres, in_metres

_WIDEST_GAP, _DEEPEST_OVERLAP = 16, 2  # In cells, between the boxes of tiles that adjoin.


@dataclass(frozen=True, eq=False)
class Tile:
    scan: Scan
    frame: Frame  # The same for all that are joined to it, so that they get the grids that they would as one file.
    box: Box
    neighbours: tuple[int, ...]  # Places in the list of tiles.


def lay_out(scans: Sequence[Scan], settings: Preprocessing) -> list[Tile]:
    assert settings.grid
    bounds = np.array([bounds_in_metres(scan, settings) for scan in scans]).reshape(-1, 2, 3)
    neighbours = _neighbours(scans, bounds, settings.grid)
    frames: dict[int, Frame] = {}
    for first, scan in enumerate(scans):
        if first not in frames:
            joined = _joined_to(first, neighbours)
            inside = in_metres(scan.inside[None], scan, settings)[0]
            frames |= dict.fromkeys(joined, Frame.around(bounds[joined, 0].min(0), inside, settings.grid))
    return [Tile(scan, frames[i], frames[i].box(bounds[i]), neighbours[i]) for i, scan in enumerate(scans)]


def _neighbours(scans: Sequence[Scan], bounds: np.ndarray, grid: float) -> list[tuple[int, ...]]:
    """Scans that overlap may be of different dates. Then only a folder can tell which belong together."""
    near, overlapping = [], []
    for place, (low, high) in enumerate(bounds):
        depth = np.minimum(high, bounds[:, 1]) - np.maximum(low, bounds[:, 0])
        overlaps = (depth[:, :2] > _DEEPEST_OVERLAP * grid).all(1)
        touches = (depth > -_WIDEST_GAP * grid).all(1) & ~overlaps
        overlaps[place] = touches[place] = False
        near.append(np.flatnonzero(touches).tolist())
        overlapping.append(np.flatnonzero(overlaps).tolist())
    folders = [scan.path and scan.path.absolute().parent for scan in scans]

    def belong_together(*pair: int) -> bool:
        if scans[pair[0]].axes != scans[pair[1]].axes:
            return False
        rivals = {folders[other] for one in pair for other in overlapping[one]}
        return not rivals or folders[pair[0]] == folders[pair[1]] not in rivals

    return [tuple(other for other in own if belong_together(place, other)) for place, own in enumerate(near)]


def _joined_to(first: int, neighbours: list[tuple[int, ...]]) -> list[int]:
    joined = {first}
    waiting = [first]
    while waiting:
        new = set(neighbours[waiting.pop()]) - joined
        joined |= new
        waiting += new
    return sorted(joined)
