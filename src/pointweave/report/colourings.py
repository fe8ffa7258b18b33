"""The ways to colour a cloud. `templates/colourings.js` paints them in a page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointweave.report.colours import NEVER_PREDICTED, RIGHT, UNLABELLED, WRONG, ramp_colours
from pointweave.report.thinning import numbered

Colour = tuple[float, float, float]
Describe = Callable[[Any], tuple[str, ArrayLike]]  # A label's name and colour.

_VERDICTS = [
    ("right", RIGHT),
    ("wrong", WRONG),
    ("of a class that is never predicted", NEVER_PREDICTED),
    ("not scored", UNLABELLED),
]


class Key(NamedTuple):
    """One class in a legend."""

    name: str
    colour: Colour
    size: int  # In the whole cloud, however it is thinned.


@dataclass(frozen=True, eq=False)
class Classes:
    values: np.ndarray  # (n,) places in `keys`
    keys: list[Key]

    def colours(self) -> np.ndarray:
        return np.array([key.colour for key in self.keys])[self.values]


@dataclass(frozen=True, eq=False)
class Scale:
    values: np.ndarray  # (n,)
    low: float
    high: float
    unit: Literal["number", "share", "none"] = "number"  # With none, only the order of the values means anything.

    def colours(self) -> np.ndarray:
        return ramp_colours((self.values - self.low) / (self.high - self.low or 1))

    def ends(self) -> tuple[str, str]:
        """What the legend says of `low` and `high`."""
        if self.unit == "none":
            return "low", "high"
        form = ".0%" if self.unit == "share" else ",.0f" if self.high - self.low >= 20 else ".5g"
        return format(self.low, form), format(self.high, form)


@dataclass(frozen=True, eq=False)
class Colours:
    values: np.ndarray  # (n, 3) in 0..1

    def colours(self) -> np.ndarray:
        return self.values


Colouring = Classes | Scale | Colours


def classes_of(labels: np.ndarray, describe: Describe, weights: np.ndarray | None) -> Classes:
    """`weights` are how many points each one stands for."""
    distinct, places = numbered(labels)
    described = map(describe, distinct.tolist())
    sizes = np.rint(np.bincount(places, weights)).astype(int).tolist()
    keys = [Key(name, tuple(np.ravel(colour)), size) for (name, colour), size in zip(described, sizes, strict=True)]
    return Classes(places, keys)


def errors_of(
    wrong: np.ndarray, unscored: np.ndarray, weights: np.ndarray | None, never_predicted: np.ndarray | bool = False
) -> Classes:
    return classes_of(np.select([unscored, never_predicted, wrong], [3, 2, 1]), _VERDICTS.__getitem__, weights)


def scale_of(values: np.ndarray, unit: Literal["number", "share", "none"] = "number") -> Scale:
    """A few stray values do not use up the range."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.01, 0.99]) if len(finite) else (0, 1)
    return Scale(values, float(low), float(high), unit)


def confidence_of(values: np.ndarray) -> Scale:
    """Other programs give the name to numbers that are no shares."""
    values = np.asarray(values, np.float64)
    return scale_of(values) if ((values < 0) | (values > 1)).any() else scale_of(values.round(3), "share")
