"""Choosing among clouds by their features (n, D). Two are alike as the cosine of their offsets from the mean."""

import numpy as np

_RIDGE = 1.0
_STRIP = 2048  # Labelled clouds that are compared with the others at once.


def _directions(features: np.ndarray) -> np.ndarray:
    offsets = features - features.mean(0)
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-12)


def representatives(features: np.ndarray, known: int, count: int) -> list[tuple[int, int]]:
    """Places among the rows after the first `known`, each with how many of those it is the most alike to.

    Each in turn is the one that most raises the likeness of all clouds to their nearest labelled one.
    """
    labelled, others = np.split(_directions(features), [known])
    likeness = others @ others.T
    nearest = np.zeros(len(others), likeness.dtype)
    for start in range(0, known, _STRIP):
        nearest = np.maximum(nearest, (labelled[start : start + _STRIP] @ others.T).max(0))
    owners = np.full(len(others), -1)
    gains = (likeness - nearest).clip(0).sum(1)
    picks: list[int] = []
    for _ in range(min(count, len(others))):
        picks.append(pick := int(gains.argmax()))
        is_closer = likeness[pick] > nearest
        gains -= (likeness[is_closer].T - nearest[is_closer]).clip(0, (likeness[pick] - nearest)[is_closer]).sum(1)
        gains[pick] = -np.inf
        nearest[is_closer], owners[is_closer] = likeness[pick, is_closer], pick
    return [(pick, max(int((owners == pick).sum()), 1)) for pick in picks]


def doubtful(features: np.ndarray, labels: list[str]) -> list[tuple[int, str]]:
    """The places that a linear fit to all other clouds puts in another class, with that class, clearest first."""
    names, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(names) < 2:
        return []
    x, targets = _directions(features.astype(np.float64)), np.eye(len(names))[numbers]
    x = np.c_[x, np.ones(len(x))]
    solved = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T)
    leverage = (x * solved.T).sum(1, keepdims=True)
    scores = (x @ (solved @ targets) - leverage * targets) / (1 - leverage)  # Ridge regression, with each row left out.
    leads = (scores.max(1) - (scores * targets).sum(1)) * (sizes[numbers] > 1)
    return [(int(place), str(names[scores[place].argmax()])) for place in np.argsort(-leads) if leads[place] > 0]
