"""Which samples must lie on one side of a split: those of one object, and those that the user groups."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePath

import numpy as np
import torch

from pointweave.data.dataset import Dataset
from pointweave.data.likeness import JITTERED, RESCANNED, near_pairs, signature
from pointweave.data.samples import Sample, Store, by_group
from pointweave.errors import PointweaveError, blaming
from pointweave.io.failures import warn

Relatives = dict[Sample, list[Sample]]  # Each sample's list holds itself too, and is shared by all that are in it.
_LARGEST = 0.75  # The share of a class that may seem to be one object. More are look-alikes, as cars are from the air.


def find_relatives(samples: list[Sample], store: Store, dataset: Dataset, group_by: str | None) -> Relatives:
    links = _grouped(samples, dataset, group_by) if group_by else []
    places = {sample: place for place, sample in enumerate(samples)}
    for group, members in by_group(samples).items():
        pairs = near_pairs(torch.stack([signature(store.pool(sample)[0][:, :3]) for sample in members]))
        if (copies := _copies(pairs, len(members))) is None and len(members) > 2:
            subject = f"all clouds of {group!r}" if group else "all clouds"
            warn(dataset.root, f"{subject} are near copies of one, so validation cannot tell how other objects will do")
        links += [(places[members[first]], places[members[second]]) for first, second in copies or []]
    families = defaultdict(list)
    for sample, root in zip(samples, roots := _components(len(samples), links), strict=True):
        families[root].append(sample)
    return {sample: families[root] for sample, root in zip(samples, roots, strict=True)}


def _copies(pairs: list[tuple[float, int, int]], count: int) -> list[tuple[int, int]] | None:
    """The pairs that are one object, by as loose a measure as leaves the class several. None if no measure does."""
    for limit in np.geomspace(RESCANNED, JITTERED, 6):
        links = [(first, second) for distance, first, second in pairs if distance < limit]
        if (largest := max(Counter(_components(count, links)).values())) <= _LARGEST * count:
            break
    linked = {place for link in links for place in link}
    if limit == RESCANNED and len(linked) > _LARGEST * count:  # Where most have copies, the rest are poor copies.
        links += {first: (first, second) for _, first, second in sorted(pairs)[::-1] if first not in linked}.values()
    return links if largest < count else None


def _grouped(samples: list[Sample], dataset: Dataset, group_by: str) -> list[tuple[int, int]]:
    """Each sample, linked to the first in whose path the pattern finds the same text."""
    with blaming(f"--group-by {group_by}", re.error):
        pattern = re.compile(r".*/" if group_by.casefold() == "folder" else group_by)
    firsts: dict[tuple[str, ...], int] = {}
    links = []
    for place, sample in enumerate(samples):
        if found := pattern.search(PurePath(dataset.relative_name(sample.entry)).as_posix()):
            links.append((firsts.setdefault(found.groups() or (found[0],), place), place))
    if not links:
        example = PurePath(dataset.relative_name(samples[0].entry)).as_posix()
        raise PointweaveError(f"--group-by {group_by} matches no file's path, such as {example}")
    return links


def _components(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each place, one that stands for all that are linked to it."""
    parents = list(range(count))

    def root(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    for first, second in links:
        parents[root(first)] = root(second)
    return list(map(root, range(count)))
