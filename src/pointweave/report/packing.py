"""A plot as the text that a page holds. `templates/unpack.js` reads it back.

It is deflated and in base 64: the length of a JSON header, the header, and then columns with a number for each point.
"""

import io
import json
import zlib
from base64 import b64encode
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import Image

from pointweave.io.table import fits
from pointweave.report.colourings import Classes, Colouring, Scale
from pointweave.report.colours import LOW_TO_HIGH, UNLABELLED
from pointweave.report.framing import dot_radius, first_direction, middle_and_size
from pointweave.report.plots import Plot
from pointweave.report.raster import rasterise
from pointweave.report.text import shortened

_MOST_DECIMALS = 10
_FEWEST_POINTS, _STILL_POINTS = 1000, 400_000


class Packed(NamedTuple):
    plot: Plot
    data: Markup
    stills: list[Markup]  # For a browser without WebGL: a picture of each view, as a URL.


def pack(plot: Plot) -> Packed:
    return Packed(plot, _data(plot), _stills(plot))


def pack_within(plot: Plot, most_bytes: int) -> Packed:
    """Thinned until it fits. The pictures are of the whole."""
    packed = pack(plot)
    room = max(most_bytes - sum(map(len, packed.stills)), 0)
    while len(packed.data) > room and (count := len(packed.plot.points)) > _FEWEST_POINTS:
        fewer = plot.thinned(max(int(0.97 * count * room / len(packed.data)), _FEWEST_POINTS))
        packed = Packed(fewer, _data(fewer), packed.stills)
    return packed


def _stills(plot: Plot) -> list[Markup]:
    side = int(np.clip(5 * len(plot.points) ** 0.5, 300, 900 // len(plot.views)))  # Few points need few pixels.
    direction = first_direction(plot.points)
    plot = plot.thinned(_STILL_POINTS)
    stills = []
    for image in rasterise(plot.points, list(map(plot.colours, plot.views)), side, direction, plot.dot_scale):
        Image.fromarray(image).save(file := io.BytesIO(), "webp", quality=70, method=0)
        stills.append(Markup(f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"))
    return stills


class _Columns:
    """Holds each distinct column once. Heights, places and coordinates are mostly the same numbers."""

    def __init__(self, order: np.ndarray) -> None:
        self._order = order
        self._sources: list[np.ndarray] = []
        self.headers: list[dict[str, Any]] = []
        self.contents: list[bytes] = []

    def add(self, values: np.ndarray) -> int:
        for number, source in enumerate(self._sources):
            if source[0] == values[0] and np.array_equal(source, values):
                return number
        stored, header = _narrowed(np.asarray(values, np.float64))
        self._sources.append(values)
        self.headers.append(header | {"type": stored.dtype.name})
        # All the first bytes, then all the second, and so on, which deflates far better.
        self.contents.append(stored[self._order].view(np.uint8).reshape(len(stored), -1).T.tobytes())
        return len(self._sources) - 1

    def add_each(self, values: np.ndarray) -> list[int]:
        return [self.add(column) for column in values.T]


@np.errstate(over="ignore", invalid="ignore")
def _narrowed(values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """The smallest form that loses nothing. Decimals, such as those of LAS, become steps from the lowest."""
    # What scaling and shifting a file's whole numbers may have added.
    rounding = 4 * np.spacing(np.abs(values).max()) + 1e-12 * np.ptp(values)

    def have(decimals: int, some: np.ndarray) -> bool:
        return bool(np.abs(some.round(decimals) - some).max() <= rounding)

    for decimals in range(_MOST_DECIMALS + 1):
        if have(decimals, values[:100]) and have(decimals, values):
            steps = np.rint(values * 10.0**decimals)
            if (span := np.ptp(steps)) < 2**32 and np.abs(steps).max() < 1e13:  # More digits could fit by chance.
                header = {"decimals": decimals, "first": int(steps.min())}
                return (steps - steps.min()).astype(np.min_scalar_type(int(span))), header
            break
    return values.astype(np.float32 if fits(values, np.float32) else np.float64), {}


def _bytes_of(colours: Any) -> np.ndarray:
    return np.rint(255 * np.nan_to_num(colours)).astype(np.uint8)


def _colouring(name: str, colouring: Colouring, columns: _Columns) -> dict[str, Any]:
    if isinstance(colouring, Classes):
        colours = _bytes_of([key.colour for key in colouring.keys]).tolist()
        keys = [
            {"name": shortened(key.name), "colour": colour, "size": key.size}
            for key, colour in zip(colouring.keys, colours, strict=True)
        ]
        return {"name": name, "kind": "classes", "columns": [columns.add(colouring.values)], "keys": keys}
    if isinstance(colouring, Scale):
        scale = {"low": colouring.low, "high": colouring.high, "unit": colouring.unit, "ends": colouring.ends()}
        palette = {"ramp": _bytes_of(LOW_TO_HIGH).tolist(), "blank": _bytes_of(UNLABELLED).tolist()}
        return {"name": name, "kind": "scale", "columns": [columns.add(colouring.values)]} | scale | palette
    return {"name": name, "kind": "colours", "columns": columns.add_each(_bytes_of(colouring.values))}


def _data(plot: Plot) -> Markup:
    # Shuffled, so that the first so many points are an even sample, which a slow machine draws while the view moves.
    columns = _Columns(np.random.default_rng(0).permutation(len(plot.points)))
    middle, size = middle_and_size(plot.points)
    header = {
        "count": len(plot.points),
        "middle": middle.tolist(),
        "size": size,
        "radius": plot.dot_scale * dot_radius(plot.points),
        "direction": first_direction(plot.points)._asdict(),
        "points": columns.add_each(plot.points),
        "coordinates": None if plot.coordinates is None else columns.add_each(plot.coordinates),
        "light": None if plot.light is None else columns.add(plot.light.round(2)),
        "colourings": [_colouring(name, one, columns) for name, one in plot.colourings.items()],
        "views": plot.views,
        "columns": columns.headers,
    }
    text = json.dumps(header).encode()
    content = b"".join([len(text).to_bytes(4, "little"), text, *columns.contents])
    return Markup(b64encode(zlib.compress(content, 1)).decode())
