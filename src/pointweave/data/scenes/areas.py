"""How many labels each square of a scene has, and which squares to hold out."""

from collections.abc import Iterator

import numpy as np

from pointweave.data.scenes.squares import Squares
from pointweave.sampling.scenes.frames import Frame
from pointweave.sampling.scenes.patches import Patches
from pointweave.sampling.scenes.rows import CODE

_DRAWS = 200


def each_block(patches: Patches) -> Iterator[np.ndarray]:
    return (patches.read(box).rows for box, _ in patches.blocks())


def count_labels(patches: Patches, frame: Frame, squares: Squares) -> np.ndarray:
    """Rows of a square's key, a label's code or -1, and how many points of the square have it."""
    tables = [np.empty((0, 3), np.int64)]
    for rows in each_block(patches):
        keys, places = np.unique(squares.keys(frame.metres(rows[:, :2])), return_inverse=True)
        width = int(rows[:, CODE].max()) + 2
        counts = np.bincount(places * width + rows[:, CODE] + 1)
        square, code = np.divmod(found := np.flatnonzero(counts), width)
        tables.append(np.stack([keys[square], code - 1, counts[found]], 1))
    return np.concatenate(tables)


def hold_out(counts: np.ndarray, share: float, most: int, seed: int) -> np.ndarray:
    """Which squares, of those with `counts` (n, classes), hold most nearly that share of every class."""
    random = np.random.default_rng(seed)
    totals = counts.sum(0).clip(1)
    size = min(max(round(share * len(counts)), 1), most, len(counts) - 1)
    wanted = min(share, size / len(counts))

    def unfairness(squares: np.ndarray) -> float:
        shares = counts[squares].sum(0) / totals
        return float(np.square(shares - wanted).sum())

    return min((random.choice(len(counts), size, replace=False) for _ in range(_DRAWS)), key=unfairness)
