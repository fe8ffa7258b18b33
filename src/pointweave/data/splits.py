"""Which samples to learn from, and which choose the checkpoint."""

from collections import Counter
from collections.abc import Set
from statistics import median

import numpy as np

from pointweave.config import Recipe
from pointweave.data.fingerprints import ROTATIONS, WIDTH, Register
from pointweave.data.folders import Entry
from pointweave.data.samples import Sample, by_group


def fingerprints_of(samples: list[Sample], rotation: str) -> np.ndarray:
    """They are the same for all the poses that are one under that `rotation`."""
    place = ROTATIONS.index(rotation)
    return np.array([sample.fingerprints[place] for sample in samples], np.float32).reshape(-1, WIDTH)


def among(samples: list[Sample], prints: np.ndarray, *, sized: bool) -> set[Sample]:
    """Those that are copies of a cloud with one of these fingerprints."""
    register = Register(prints, sized=sized)
    return {sample for sample in samples if register.holds(sample.fingerprints)}


def split(samples: list[Sample], held: Set[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """Training and validation samples. Those of a val folder are never trained on, unless no `share` is held out."""
    training = [sample for sample in samples if sample not in held and not (share and sample.entry.split == "val")]
    return training, [sample for sample in samples if sample in held]


def without_copies(held: Set[Sample], samples: list[Sample], known: np.ndarray, recipe: Recipe) -> set[Sample]:
    """Those that are no copy of another sample, nor of a cloud whose fingerprint is `known`."""
    others = fingerprints_of([sample for sample in samples if sample not in held], recipe.rotation)
    return set(held) - among(list(held), np.concatenate([others, known]), sized=recipe.keep_scale)


def hold_out[T: (Sample, Entry)](
    relatives: dict[T, list[T]], share: float, seed: int, learnt: Set[T] = frozenset(), kept: Set[T] = frozenset()
) -> set[T]:
    """A share of each class, relatives together, and some of every class that has three, so that rare ones are seen.

    A model that is fine-tuned has `learnt` some samples, which cannot validate it, and `kept` others back for that.
    """
    classes = by_group(list(relatives))
    random = np.random.default_rng(seed)
    wanted = {group: _wanted(len(members), share) for group, members in classes.items()}
    most = {group: min(max(wanted[group], len(own) // 2), len(own) - 2) for group, own in classes.items()}
    held = {relative for sample in kept for relative in relatives[sample] if relative not in learnt}
    counts = Counter(sample.group for sample in held)
    for group, members in classes.items():
        if not wanted[group]:
            continue
        # An unusually large family would take much from training, and tell little.
        largest = max(2 * wanted[group], median({id(relatives[one]): len(relatives[one]) for one in members}.values()))
        for place in random.permutation(len(members)):
            if counts[group] >= wanted[group]:
                break
            family = relatives[members[place]]
            added = Counter(sample.group for sample in family)
            fits = added[group] <= largest and all(counts[own] + count <= most[own] for own, count in added.items())
            if fits and held.isdisjoint(family) and learnt.isdisjoint(family):
                held.update(family)
                counts += added
    return held


def _wanted(size: int, share: float) -> int:
    return min(max(round(share * size), 1), size - 2) if share and size > 2 else 0
