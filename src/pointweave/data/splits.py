"""Which samples to learn from, and which choose the checkpoint."""

from collections import defaultdict

import numpy as np

from pointweave.data.fingerprints import WIDTH, Register
from pointweave.data.samples import Sample


def fingerprints_of(samples: list[Sample]) -> np.ndarray:
    return np.array([sample.fingerprint for sample in samples], np.float32).reshape(-1, WIDTH)


def split(
    samples: list[Sample], share: float, seed: int, *, sized: bool, known: np.ndarray
) -> tuple[list[Sample], list[Sample]]:
    """Training and validation samples: as the folders say, or else with a share of each class held out.

    No copy of a training cloud stays in validation, nor any cloud among the fingerprints `known`.
    """
    given = [sample for sample in samples if share and sample.entry.split == "val"]
    held = given or _hold_out(samples, share, seed)
    apart = set(held)
    training = [sample for sample in samples if sample not in apart]
    seen = Register(np.concatenate([fingerprints_of(training), known]), sized=sized)
    copies = {sample for sample, found in zip(held, fingerprints_of(held), strict=True) if found in seen}
    if not given:
        training += [sample for sample in held if sample in copies]
    return training, [sample for sample in held if sample not in copies]


def _hold_out(samples: list[Sample], share: float, seed: int) -> list[Sample]:
    """At least one of every class that has three or more, so that rare classes are seen too."""
    groups, random = defaultdict(list), np.random.default_rng(seed)
    for sample in samples:
        groups[sample.entry.group].append(sample)
    held = []
    for members in groups.values():
        count = min(max(round(share * len(members)), 1), len(members) - 2) if share and len(members) > 2 else 0
        held += [members[i] for i in sorted(random.permutation(len(members))[:count])]
    return held
