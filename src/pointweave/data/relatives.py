"""Which samples must lie on one side of a split: those of one object, and those that the user groups."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

import torch

from pointweave.data.dataset import Dataset
from pointweave.data.likeness import JITTERED, RESCANNED, UNLIKE, near_pairs, signature
from pointweave.data.samples import Sample, Store, by_group
from pointweave.errors import PointweaveError, blaming, warn

Relatives = dict[Sample, list[Sample]]  # Each sample's list holds itself too, and is shared by all that are in it.
_APART = 1.35  # How many times farther other clouds must be than the scans of one object are from each other.


def find_relatives(samples: list[Sample], store: Store, dataset: Dataset, group_by: str | None) -> Relatives:
    links = _grouped(samples, dataset, group_by) if group_by else []
    places = {sample: place for place, sample in enumerate(samples)}
    for group, members in by_group(samples).items():
        pairs = near_pairs(torch.stack([signature(store.subset(sample)[0][:, :3]) for sample in members]))
        for cluster in _copies(pairs, len(members)):
            if len(cluster) < len(members):
                links += [(places[members[cluster[0]]], places[members[other]]) for other in cluster]
            elif len(members) > 2:
                subject = f"all clouds of {group!r}" if group else "all clouds"
                warn(dataset.root, f"{subject} are near copies of one, so validation tells nothing of other objects")
    families = defaultdict(list)
    for sample, root in zip(samples, roots := _components(len(samples), links), strict=True):
        families[root].append(sample)
    return {sample: families[root] for sample, root in zip(samples, roots, strict=True)}


def _copies(pairs: list[tuple[float, int, int]], count: int) -> list[list[int]]:
    """The clusters that are one object: those that are very tight, or near enough and clearly apart from the rest.

    Objects that merely look alike, as cars do from the air, shade into each other with no such gap.
    """
    clusters = {place: [place] for place in range(count)}  # Each member's list is its cluster's.
    widest = dict.fromkeys(clusters, 0.0)  # The link that completed the cluster, under its first member.
    found = []

    def judge(cluster: list[int], gap: float) -> None:
        inner = widest[cluster[0]]
        if len(cluster) > 1 and (inner < JITTERED <= gap or _APART * inner < gap) and inner < RESCANNED:
            found.append(cluster.copy())

    for distance, first, second in sorted(pairs):
        if clusters[first] is not clusters[second]:
            small, large = sorted([clusters[first], clusters[second]], key=len)
            judge(small, distance)
            judge(large, distance)
            large += small
            clusters |= dict.fromkeys(small, large)
            widest[large[0]] = distance
    for place, cluster in clusters.items():
        if cluster[0] == place and (len(cluster) < count or widest[place] < JITTERED):
            judge(cluster, UNLIKE)
    return found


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
