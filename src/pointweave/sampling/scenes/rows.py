"""A scan's points as rows of 32-bit numbers: the place in steps, a code for the label, then the features as floats."""

import numpy as np
import torch

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.io import Cloud, names
from pointweave.sampling.rows import usable_rows
from pointweave.sampling.scenes.frames import FARTHEST, in_metres
from pointweave.sampling.scenes.tiles import Tile

CODE, VALUES = 3, 4  # Columns.
# Of the points in a spot of half a cell across, one stands for all. It is an eighth of a cell high, as ground and
# grass differ only in height.
_SPOT_BITS = np.array([7, 7, 5], np.int32)


def row_width(settings: Preprocessing) -> int:
    return VALUES + settings.channels - 3


def values_of(rows: np.ndarray) -> np.ndarray:
    return rows[:, VALUES:].view(np.float32)


def field_of(cloud: Cloud, name: str) -> np.ndarray | None:
    """A field of one number a point, however its name is spelt."""
    fields = {names.key(own): values for own, values in cloud.fields.items()} | cloud.fields
    values = fields.get(name, fields.get(names.key(name)))
    return values if values is not None and values.ndim == 1 and values.dtype.kind in "iufb" else None


def feature_of(cloud: Cloud, name: str) -> np.ndarray | None:
    """(N, width), if the cloud has it."""
    if name != "returns":
        values = getattr(cloud, name)
        return None if values is None else values.reshape(len(values), -1)
    number, count = field_of(cloud, "return_number"), field_of(cloud, "number_of_returns")
    if number is None or count is None or not (count > 1).any():
        return None
    several = count > 1
    return np.stack([several, several & (number > 1), several & (number < count)], axis=1)


def rows_of(cloud: Cloud, tile: Tile, settings: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a chunk's usable points, with no labels yet, and which points those are. What is lacking is NaN."""
    steps = tile.frame.steps(in_metres(cloud.points, tile.scan, settings))
    usable = usable_rows(cloud, settings)
    if not -FARTHEST < steps.min() <= steps.max() < FARTHEST:
        usable = usable[(np.abs(steps[usable]) < FARTHEST).all(1)]
    rows = np.empty((len(steps), row_width(settings)), np.int32)
    with np.errstate(invalid="ignore", over="ignore"):
        rows[:, :CODE] = steps
        rows[:, CODE] = -1
        for name, columns in settings.columns.items():
            found = field_of(cloud, name) if name in settings.fields else feature_of(cloud, name)
            values_of(rows)[:, columns] = np.nan if found is None else found.reshape(len(rows), -1)
    return rows if len(usable) == len(rows) else rows.take(usable, 0), usable


def thin(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row for each spot, and each row's spot. Neither the order nor the labels have a say in which one stays."""
    spots = ops.group_cells(torch.from_numpy(rows[:, :CODE] >> _SPOT_BITS)).numpy()
    sizes = np.bincount(spots)
    kept = np.empty(len(sizes), np.int64)
    kept[spots] = np.arange(len(rows))
    rivals = np.flatnonzero(sizes[spots] > 1)
    lots = _lots(rows.take(rivals, 0).view(np.uint32)).astype(np.int64) << 31 | rivals
    winners = torch.from_numpy(kept).scatter_reduce_(
        0, torch.from_numpy(spots[rivals]), torch.from_numpy(lots), "amin", include_self=False
    )
    return winners.numpy() & (2**31 - 1), spots


def _lots(bits: np.ndarray) -> np.ndarray:
    """The top 19 bits shuffle the places in a spot. The rest are a hash of the features, for points in one place."""
    x, y, z = (bits[:, axis] & np.uint32(2**size - 1) for axis, size in enumerate(_SPOT_BITS))
    ties = np.zeros_like(x)
    for column in bits[:, VALUES:].T:
        ties = (ties ^ column ^ column >> 16) * np.uint32(0x9E3779B1)
    return (x << 12 | y << 5 | z) * np.uint32(0x4F1BB << 13) | ties >> 19
