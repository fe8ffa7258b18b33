"""Colours for points, as (n, 3) in 0..1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pointweave.config.terms import Label
from pointweave.io.writing import label_colour
from pointweave.terminal import printable

_RIGHT, _WRONG, _UNLABELLED = (0.33, 0.56, 0.92), (0.93, 0.16, 0.14), (0.72, 0.72, 0.72)
SERIES = ("#2563c9", "#e07612", "#17926b", "#cf3a4e", "#8055c8", "#8a6240", "#1aa3c2", "#69727f")  # For curves.
_LOW_TO_HIGH = np.array([(64, 70, 166), (48, 133, 200), (48, 184, 170), (150, 212, 100), (250, 214, 70)]) / 255


def palette_of(labels: Sequence[Label]) -> np.ndarray:
    """The colours that `predict --colour` gives these numbers or words."""
    return np.reshape([label_colour(printable(one) if isinstance(one, str) else one) for one in labels], (-1, 3)) / 255


def label_colours(labels: ArrayLike) -> np.ndarray:
    distinct, index = np.unique(labels, return_inverse=True)
    return palette_of(distinct.tolist())[index]


def error_colours(truth: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Red on blue, and grey where the truth is -1."""
    truth = np.asarray(truth)
    return np.array([_RIGHT, _WRONG, _UNLABELLED])[np.where(truth < 0, 2, truth != predicted)]


def height_colours(points: np.ndarray) -> np.ndarray:
    """From blue to yellow. A few stray points do not use up the range."""
    low, high = np.quantile(points[:, 2], [0.01, 0.99])
    stops = np.linspace(low, high, len(_LOW_TO_HIGH))
    return np.stack([np.interp(points[:, 2], stops, channel) for channel in _LOW_TO_HIGH.T], axis=1)
