"""The units of a LAS file's coordinate system, from its WKT or its GeoTIFF keys."""

import math
from functools import cache, lru_cache
from pathlib import Path

import laspy
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from pointweave.errors import warn
from pointweave.io.axes import Axes

_MODEL, _GEOGRAPHIC_MODEL = 1024, 2
_GEOGRAPHIC_SYSTEM, _ANGULAR_UNIT = 2048, 2054
_PROJECTED_SYSTEM, _LINEAR_UNIT = 3072, 3076
_VERTICAL_SYSTEM, _VERTICAL_UNIT = 4096, 4099


def declared_axes(path: Path, header: laspy.LasHeader) -> Axes:
    text = ""
    keys: dict[int, int] = {}
    for record in [*header.vlrs, *(header.evlrs or [])]:
        if isinstance(record, WktCoordinateSystemVlr):
            text = text or record.string.strip("'\"\0 \n")
        elif isinstance(record, GeoKeyDirectoryVlr):
            keys |= {key.id: key.value_offset for key in record.geo_keys if not key.tiff_tag_location}
    axes = _of_system(text) if text else Axes()
    by_keys = _of_keys(keys)
    axes = (axes if axes.unit else by_keys)._replace(z=axes.z or by_keys.z)
    if text and not any(axes):
        warn(path, "its coordinate system cannot be read, so x, y and z were taken for lengths in one unit")
    return axes


def _of_keys(keys: dict[int, int]) -> Axes:
    """A key for a unit wins over the unit of the system that is named beside it."""

    def system(key: int) -> Axes:
        return _of_system(f"EPSG:{keys[key]}") if keys.get(key) else Axes()

    def unit(key: int, category: str) -> float | None:
        return _units(category).get(keys[key]) if keys.get(key) else None

    up = unit(_VERTICAL_UNIT, "linear") or system(_VERTICAL_SYSTEM).z
    # A projected system names the geographic one that it rests on.
    is_only_geographic = _GEOGRAPHIC_SYSTEM in keys and not keys.keys() & {_MODEL, _PROJECTED_SYSTEM}
    if keys.get(_MODEL) == _GEOGRAPHIC_MODEL or is_only_geographic:
        radians = unit(_ANGULAR_UNIT, "angular")
        return Axes(z=up, degrees=math.degrees(radians) if radians else system(_GEOGRAPHIC_SYSTEM).degrees or 1.0)
    across = unit(_LINEAR_UNIT, "linear") or system(_PROJECTED_SYSTEM).x
    return Axes(across, across, up)


@lru_cache(maxsize=64)
def _of_system(text: str) -> Axes:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        system = CRS(text)
    except CRSError:
        return Axes()
    sizes = {axis.direction in ("up", "down"): axis.unit_conversion_factor for axis in system.axis_info}
    across, up = sizes.get(False), sizes.get(True)
    return Axes(z=up, degrees=math.degrees(across)) if across and system.is_geographic else Axes(across, across, up)


@cache
def _units(category: str) -> dict[int, float]:
    """Metres or radians in each of EPSG's units, by its code."""
    from pyproj.database import get_units_map

    return {int(unit.code): unit.conv_factor for unit in get_units_map("EPSG", category).values()}
