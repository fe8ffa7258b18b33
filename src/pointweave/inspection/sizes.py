"""Finding classes that size tells apart and shape does not. By default, a network sees shape alone."""

from collections.abc import Iterator

import numpy as np

from pointweave.data.samples import Sample, Store, by_group

_FEWEST, _MOST = 5, 50  # Clouds of a class to compare.
_QUANTILES = [0.1, 0.3, 0.5, 0.7, 0.9]
# Gaps between two classes' means, in units of their joint spread.
_APART, _ALIKE = 1.5, 0.4
_LEAST_RATIO = 1.1


def _measures(sample: Sample, store: Store) -> np.ndarray:
    """The logarithm of size, then measures of shape that no turn about the up axis changes."""
    points = store.subset(sample)[0][:, :3].double().numpy()
    extents = np.linalg.eigvalsh(points.T @ points / len(points)).clip(0) ** 0.5
    profiles = np.quantile([np.linalg.norm(points, axis=1), points[:, 2]], _QUANTILES, axis=1)
    return np.array([np.log(sample.radius), *extents, *profiles.ravel()])


def differing_in_size(samples: list[Sample], store: Store) -> Iterator[tuple[str, str, float]]:
    """Each such pair, as the larger class, the smaller one, and the ratio of their sizes."""
    measured = {
        str(name): np.array([_measures(sample, store) for sample in members[:: -(-len(members) // _MOST)]])
        for name, members in by_group(samples).items()
        if len(members) >= _FEWEST
    }
    names = list(measured)
    counts = np.array([[len(rows)] for rows in measured.values()])
    means = np.array([rows.mean(0) for rows in measured.values()])
    variances = np.array([rows.var(0, ddof=1) for rows in measured.values()]) + 1e-6  # Copies have no spread.
    for one, name in enumerate(names):
        gaps = means[one] - means
        spread = np.sqrt(variances[one] + variances)
        chance = 2 * np.sqrt(variances[one] / counts[one] + variances / counts)
        is_larger = gaps[:, 0] > np.maximum(_APART * spread[:, 0], np.log(_LEAST_RATIO))
        is_alike = (np.abs(gaps) - chance < _ALIKE * spread)[:, 1:].all(1)
        for other in np.flatnonzero(is_larger & is_alike):
            yield name, names[other], float(np.exp(gaps[other, 0]))
