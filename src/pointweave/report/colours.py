"""Colours for points, as (n, 3) in 0..1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pointweave.config.terms import Label
from pointweave.io.label_colours import label_colour
from pointweave.terminal import printable

RIGHT, WRONG, NEVER_PREDICTED = (0.45, 0.66, 0.95), (0.93, 0.16, 0.14), (0.98, 0.66, 0.1)
UNLABELLED, UNKNOWN, PLAIN = (0.72, 0.72, 0.72), (0.3, 0.3, 0.3), (0.74, 0.79, 0.87)
SERIES = ("#2563c9", "#e07612", "#17926b", "#cf3a4e", "#8055c8", "#8a6240", "#1aa3c2", "#69727f")  # For curves.
LOW_TO_HIGH = np.array([(64, 70, 166), (48, 133, 200), (48, 184, 170), (150, 212, 100), (250, 214, 70)]) / 255


def palette_of(labels: Sequence[Label]) -> np.ndarray:
    """The colours that `predict --colour` gives these numbers or words."""
    return np.reshape([label_colour(printable(one) if isinstance(one, str) else one) for one in labels], (-1, 3)) / 255


def label_colours(labels: ArrayLike) -> np.ndarray:
    distinct, index = np.unique(labels, return_inverse=True)
    return palette_of(distinct.tolist())[index]


def error_colours(truth: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Red on blue, and grey where the truth is -1."""
    truth = np.asarray(truth)
    return np.array([RIGHT, WRONG, UNLABELLED])[np.where(truth < 0, 2, truth != predicted)]


def ramp_colours(shares: np.ndarray) -> np.ndarray:
    """From blue at 0 to yellow at 1, and grey for what is no number."""
    stops = np.linspace(0, 1, len(LOW_TO_HIGH))
    colours = np.stack([np.interp(shares, stops, channel) for channel in LOW_TO_HIGH.T], axis=1)
    return np.where(np.isnan(colours), UNLABELLED, colours)
