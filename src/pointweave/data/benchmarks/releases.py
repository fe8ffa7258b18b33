"""Recognising an official release in a folder, and telling whether it is whole."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from pointweave.config.terms import Axis
from pointweave.data.benchmarks.catalogue import BENCHMARKS, Benchmark
from pointweave.data.benchmarks.entries import ReleaseEntry
from pointweave.data.benchmarks.layouts import Listing, Offers, offers_of
from pointweave.data.folders import Entry, check_folder, loose_clouds, subfolders
from pointweave.errors import PointweaveError, warn

_DEFAULTS = ("modelnet40", "scanobjectnn")  # Where one folder offers several benchmarks.


@dataclass(frozen=True)
class Release:
    benchmark: Benchmark
    root: Path
    entries: list[Entry]
    up: Axis | None  # Not known for other data that borrows the layout.
    is_whole: bool


def find_release(folder: Path, wanted: str | None, depth: int = 1) -> Release | None:
    """The release in `folder`, or up to `depth` levels below it. `wanted` chooses among several."""
    check_folder(folder)
    found = _search(folder, depth)
    if wanted:
        if not (matching := {root: offers for root, offers in found.items() if wanted in offers}):
            others = ", ".join(name for offers in found.values() for name in offers)
            raise PointweaveError(f"{folder}: holds no official release of {wanted}" + (others and f", only {others}"))
        found = matching
    if not found:
        return None
    root, offers = next(iter(found.items()))
    if len(found) > 1 or not (wanted or root == folder or (subfolders(folder) == [root] and not loose_clouds(folder))):
        raise PointweaveError(
            f"{folder}: holds an official release among other data; give its own folder: {' or '.join(map(str, found))}"
        )
    name = wanted or next((name for name in offers if name in _DEFAULTS or len(offers) == 1), None)
    if name is None:
        choices = " or ".join(f"{folder}:{name}" for name in offers)
        raise PointweaveError(f"{folder}: holds several benchmarks; give {choices}")
    return _release(root, BENCHMARKS[name], offers[name]())


def _search(folder: Path, depth: int) -> dict[Path, Offers]:
    if offers := offers_of(folder):
        return {folder: offers}
    below = subfolders(folder) if depth else []
    return {root: offers for child in below for root, offers in _search(child, depth - 1).items()}


def _release(root: Path, benchmark: Benchmark, listing: Listing) -> Release:
    entries = listing.entries
    flaw = listing.flaw or _wrong_size(benchmark, listing)
    if not entries:
        raise PointweaveError(f"{root}: is laid out as {benchmark.name}, but holds no clouds: {flaw}")
    if foreign := {str(entry.group) for entry in entries} - set(benchmark.groups):
        flaw = f"it has other classes, such as {min(foreign)!r}"
        entries = [replace(entry, official=False) if isinstance(entry, ReleaseEntry) else entry for entry in entries]
    if flaw:
        warn(root, f"is not the whole of {benchmark.name}, so scores do not compare with published ones: {flaw}")
    return Release(benchmark, root, entries, None if foreign else listing.up, is_whole=not flaw)


def _wrong_size(benchmark: Benchmark, listing: Listing) -> str | None:
    sizes = listing.sizes or benchmark.sizes
    found = Counter(str(entry.split) for entry in listing.entries)
    gaps = {split: sizes.get(split, 0) - found[split] for split in {*sizes, *found}}
    if all(abs(gap) <= benchmark.tolerance * sizes.get(split, 0) for split, gap in gaps.items()):
        return None
    if min(gaps.values()) < 0:
        return f"it has too many clouds in {min(gaps, key=gaps.__getitem__)}"
    about = "about " if benchmark.tolerance else ""
    return f"{about}{sum(gaps.values()):,} of its {sum(sizes.values()):,} clouds are absent"
