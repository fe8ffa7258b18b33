"""Choosing the points to draw."""

from collections.abc import Sequence

import numpy as np


def even_rows(size: int, count: int) -> np.ndarray:
    """One row at random from each of `count` equal runs. A fixed stride would turn a grid into stripes."""
    if size <= count:
        return np.arange(size)
    edges = np.arange(count + 1) * size // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and each value's place among them. `return_inverse` would sort millions of points."""
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def stand_ins(rows: np.ndarray, labellings: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` of `rows`, and how many rows each stands for.

    Every combination of labels is kept, and its weights add up to its size, so a legend can count the whole cloud.
    """
    if len(rows) <= count:
        return rows, np.ones(len(rows))
    kinds = np.zeros(len(rows), int)
    for labels in labellings:
        distinct, places = numbered(labels[rows])
        kinds = numbered(kinds * len(distinct) + places)[1]
    sizes = np.bincount(kinds)
    examples = np.empty(len(sizes), int)
    examples[kinds] = np.arange(len(rows))
    kept = even_rows(len(rows), count)
    kept = np.concatenate([kept, np.delete(examples, kinds[kept])])
    return rows[kept], (sizes / np.bincount(kinds[kept]))[kinds[kept]]
