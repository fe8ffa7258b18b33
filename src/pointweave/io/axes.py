"""What a file says of the units of its axes, and its coordinates in one unit of length."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pointweave.io import names

_METRES = {
    "mm|millimet(er|re)s?": 0.001,
    "cm|centimet(er|re)s?": 0.01,
    "m|met(er|re)s?": 1.0,
    "km|kilomet(er|re)s?": 1000.0,
    "in|inch(es)?": 0.0254,
    "(intl?|international)?(ft|f[eo]{2}t)": 0.3048,
    "(us|ussurvey|survey|uss?)(ft|f[eo]{2}t)|ftus": 1200 / 3937,
}


class Axes(NamedTuple):
    """Metres per unit of x, y and z, or None where the file does not say."""

    x: float | None = None
    y: float | None = None
    z: float | None = None
    degrees: float | None = None  # per unit of x and y, where they are longitude and latitude

    @property
    def scales(self) -> tuple[float, float, float] | None:
        """An axis that declares no unit is taken to have that of x, or else of y."""
        across = self.x or self.y
        return (across, self.y or across, self.z or across) if across else None

    @property
    def unit(self) -> float | None:
        """Metres per unit of what `lengths` gives."""
        if self.degrees:
            return 1.0
        if not (scales := self.scales):
            return None
        # The survey foot and the international one are as good as equal within one object.
        return scales[0] if math.isclose(min(scales), max(scales), rel_tol=1e-5) else 1.0

    def lengths(self, points: np.ndarray) -> np.ndarray:
        if self.degrees:
            return _local_metres(points * [self.degrees, self.degrees, self.z or 1])
        if self.unit == 1 and self.scales != (1, 1, 1):
            return points * np.array(self.scales)
        return points

    def believable_for(self, points: np.ndarray) -> "Axes":
        """Files are often said to be in degrees when they are not."""
        return self if not self.degrees or _may_be_degrees(points, self.degrees) else Axes()


@lru_cache(maxsize=64)
def from_names(*xyz: str) -> Axes:
    """As in `X (ft)`, `z_m` or `Longitude`."""
    units = [names.unit_of(name) for name in xyz]
    x, y, z = (_metres_in(unit) for unit in units)
    are_named = names.key(xyz[0]).startswith(("lon", "lng")) and names.key(xyz[1]).startswith("lat")
    if (are_named and not (x or y)) or all(unit.startswith(("deg", "°")) for unit in units[:2]):
        return Axes(z=z, degrees=1.0)
    return Axes(x, y, z)


def _metres_in(unit: str) -> float | None:
    return next((metres for pattern, metres in _METRES.items() if re.fullmatch(pattern, unit)), None) if unit else None


def _sample(points: np.ndarray) -> np.ndarray:
    finite = np.flatnonzero(np.isfinite(points).all(axis=1))
    return points[finite[:: len(finite) // 1000 + 1]]


def _middle(sample: np.ndarray) -> np.ndarray:
    """The point of median latitude. An average would be moved by strays, and fail across the antimeridian."""
    return sample[np.argsort(sample[:, 1])[len(sample) // 2]]


def _may_be_degrees(points: np.ndarray, degrees: float) -> bool:
    if not len(sample := _sample(points) * [degrees, degrees, 1]):
        return False
    longitude, latitude, _ = middle = _middle(sample)
    offsets = sample - middle
    offsets[:, 0] = ((offsets[:, 0] + 180) % 360 - 180) * math.cos(math.radians(latitude))
    east, north, up = np.quantile(np.abs(offsets), 0.9, axis=0)
    # A degree is 111 km, so in degrees even a whole town is a needle.
    return bool(abs(longitude) <= 360 and abs(latitude) <= 90 and max(east, north) < 0.02 * max(up, 1))


def _local_metres(points: np.ndarray) -> np.ndarray:
    """East and north of the middle, with heights as they are."""
    from pyproj import Proj

    if not len(sample := _sample(points)):
        return points
    longitude, latitude, _ = _middle(sample)
    east, north = Proj(proj="stere", lon_0=longitude, lat_0=np.clip(latitude, -90, 90), ellps="WGS84")(*points.T[:2])
    local = np.stack([east, north, points[:, 2]], axis=1)
    local[np.isinf(east)] = np.nan  # no place on Earth
    return local
