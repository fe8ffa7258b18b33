"""E57, through the optional pye57. All scans are joined, each moved by its pose."""

from pathlib import Path
from typing import Any

import numpy as np

from pointweave.errors import needing_extra
from pointweave.io import names, placeholders
from pointweave.io.failures import parsing_as
from pointweave.io.limits import check_complete, check_count
from pointweave.io.rotations import rotation_matrices
from pointweave.io.table import Columns, Table, joined, named, narrowed

_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
_FLAGS = {"intensity": "isIntensityInvalid", **dict.fromkeys(["colorRed", "colorGreen", "colorBlue"], "isColorInvalid")}


def read(path: Path) -> Table:
    with needing_extra("e57", f"{path}: reading E57"):
        from pye57 import E57

    with parsing_as("an E57 file"), E57(str(path)) as file:
        scans = [file.get_header(index) for index in range(file.scan_count)]
        check_count(sum(scan.point_count for scan in scans))
        return Table(joined([_posed(_read_fields(file, scan), scan) for scan in scans if scan.point_count]))


def _read_fields(file: Any, scan: Any) -> Columns:
    """Every numeric field as float64. pye57's own reader drops normals and fails on 16-bit colour."""
    from pye57 import libe57

    prototype = libe57.StructureNode(scan.points.prototype())
    numeric = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
    fields = {name: np.empty(scan.point_count) for name in scan.point_fields if isinstance(prototype[name], numeric)}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, len(values), True, True))
    reader = scan.points.reader(buffers)
    check_complete(scan.point_count, reader.read())
    reader.close()
    return fields


def _posed(fields: Columns, scan: Any) -> Columns:
    if "cartesianX" in fields:
        points = np.stack([fields.pop(f"cartesian{axis}") for axis in "XYZ"], axis=1)
        invalid = fields.get("cartesianInvalidState", 0)
    else:
        distance, azimuth, elevation = (fields.pop(f"spherical{name}") for name in ("Range", "Azimuth", "Elevation"))
        level = distance * np.cos(elevation)
        points = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)], axis=1)
        invalid = fields.get("sphericalInvalidState", 0)
    points[np.asarray(invalid) != 0] = np.nan
    [rotation] = rotation_matrices(np.roll([scan.rotation], -1, axis=1))  # pye57 gives w first
    posed = points @ rotation.T + scan.translation
    if (no_return := placeholders.no_returns(points)) is not None:
        posed[no_return] = 0  # moved, they would pass for points at the scanner
    columns = named(names.XYZ, posed)
    if all(name in fields for name in _NORMALS):
        columns |= named(names.NORMALS, np.stack([fields.pop(name) for name in _NORMALS], axis=1) @ rotation.T)
    for name, flag in _FLAGS.items():
        if name in fields and flag in fields:
            fields[name][fields[flag] != 0] = np.nan
    return columns | {name: narrowed(values, np.uint8, np.int32, np.float32) for name, values in fields.items()}
