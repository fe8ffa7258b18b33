"""Whether a data folder holds whole scenes, where no task is given. A few of its files decide."""

import warnings
from contextlib import suppress
from typing import Literal

import numpy as np

from pointweave.config import Preprocessing
from pointweave.config.terms import LAS_GROUND
from pointweave.data.arrays import ArrayEntry
from pointweave.data.dataset import Dataset
from pointweave.data.folders import Entry
from pointweave.errors import PointweaveError
from pointweave.io import finite_rows
from pointweave.io.scans import Scan, open_scan
from pointweave.sampling.scenes.frames import bounds_in_metres, in_metres

_FILES, _FEWEST_POINTS, _FEWEST_BYTES = 5, 5000, 10_000
_NARROWEST = 25  # Metres.
_MANY_OBJECT_POINTS = 20_000  # In no declared unit, fewer are an object however wide they are.


def scan_of(entry: Entry, label: str | int | None) -> Scan:
    if type(entry) is Entry:
        return open_scan(entry.path, label)
    return open_scan(entry.read(label), label, entry.name)


def holds_scenes(dataset: Dataset, label: str | int | None, up: str | None) -> bool:
    """Where they may be scenes or may be objects, it asks."""
    entries = [entry for entry in dataset.entries if entry.split != "test"]
    if dataset.up or not entries:
        return False
    some = entries[:: -(-len(entries) // _FILES)]
    verdicts = {entry.name: _verdict(entry, label, Preprocessing.of(points=1, up=up or "z")) for entry in some}
    wide = [name for name, verdict in verdicts.items() if verdict != "object"]
    if len(wide) <= len(some) / 2:
        return False
    has_groups = len({entry.group for entry in entries}) > 1
    if not has_groups and (len(entries) == 1 or "scene" in verdicts.values()):
        return True
    others = "classification or --task segmentation" if has_groups else "segmentation"
    raise PointweaveError(
        f"the task is unclear: {wide[0]} looks like a whole scene, which an object's model would see only a few "
        f"thousand points of; give --task scene, or for objects --task {others}"
    )


def _verdict(entry: Entry, label: str | int | None, settings: Preprocessing) -> Literal["object", "unclear", "scene"]:
    with suppress(PointweaveError, OSError), warnings.catch_warnings(action="ignore"):  # Reading will tell of those.
        if not isinstance(entry, ArrayEntry) and entry.path.stat().st_size < _FEWEST_BYTES:
            return "object"
        scan = scan_of(entry, label)
        *across, height = np.ptp(bounds_in_metres(scan, settings), axis=0)
        if scan.count < _FEWEST_POINTS or max(across) < max(_NARROWEST, 1.2 * height):
            return "object"
        cloud = next(scan.chunks())
        if cloud.labels is None or cloud.is_mesh or (scan.count == len(cloud.labels) and len(set(cloud.labels)) < 2):
            return "object"
        if cloud.has_las_labels and (scan.count > len(cloud.labels) or (cloud.labels == LAS_GROUND).any()):
            return "scene"
        low, middle, high = np.quantile(
            in_metres(cloud.points[finite_rows(cloud.points)], scan, settings)[:, 2], [0.01, 0.5, 0.99]
        )
        is_large = scan.header or scan.axes.unit or scan.count >= _MANY_OBJECT_POINTS
        if is_large and (middle - low < 0.4 * (high - low) or high - low < 0.1 * max(across)):  # Much of it is ground.
            return "unclear"
    return "object"
