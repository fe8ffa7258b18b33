"""glTF and GLB, through trimesh: every instance of every mesh, joined in world space."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from pointweave.io import names
from pointweave.io.failures import Refusal, parsing_as
from pointweave.io.limits import check_complete, check_count
from pointweave.io.table import Columns, Lists, Table, joined, named, unit_rows

_PACKING = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression", "KHR_mesh_quantization"}
_TRIANGLE_FAN = 6


def buffer_files(path: Path) -> list[Path]:
    with parsing_as("a glTF file"):
        uris = [buffer.get("uri", "data:") for buffer in _document(path).get("buffers", [])]
        return [path.parent / unquote(uri) for uri in uris if not uri.startswith("data:")]


def _document(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(20)
        if not start.startswith(b"glTF"):
            return json.loads(start + file.read())
        check_complete(int.from_bytes(start[8:12], "little"), path.stat().st_size, "bytes")
        return json.loads(file.read(int.from_bytes(start[12:16], "little")))


def read(path: Path) -> Table:
    import trimesh

    if missing := [file.name for file in buffer_files(path) if not file.is_file()]:
        raise ValueError(f"keeps its data in {missing[0]}, which is missing")
    with parsing_as("a glTF file"):
        attributes = _shared_attributes(_document(path))
        scene = trimesh.load_scene(path, process=False, skip_materials=True)
        placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
        shapes = [(scene.geometry[name], matrix) for matrix, name in placed]
        shapes = [each for each in shapes if isinstance(each[0], trimesh.Trimesh | trimesh.PointCloud)]
        starts = np.cumsum([0, *(len(shape.vertices) for shape, _ in shapes)])
        check_count(starts[-1])
        columns = joined([_columns(shape, matrix, attributes) for shape, matrix in shapes])
        faces = [
            # A mirroring transform turns faces inside out.
            shape.faces[:, :: -1 if np.linalg.det(matrix) < 0 else 1] + start
            for (shape, matrix), start in zip(shapes, starts, strict=False)
            if isinstance(shape, trimesh.Trimesh)
        ]
    return Table(columns, Lists.from_rows(np.concatenate(faces)) if faces else None, up="y")


def _shared_attributes(document: Any) -> set[str]:
    """The attributes that every part has. Refuses what trimesh would read as zeros or leave out."""
    primitives = [primitive for mesh in document.get("meshes", []) for primitive in mesh["primitives"]]
    positions = [document["accessors"][primitive["attributes"]["POSITION"]] for primitive in primitives]
    unread = sorted(_PACKING.intersection(document.get("extensionsRequired", [])))
    unread += ["sparse positions" for accessor in positions if "sparse" in accessor or "bufferView" not in accessor]
    unread += ["triangle fans" for primitive in primitives if primitive.get("mode") == _TRIANGLE_FAN]
    if unread:
        raise Refusal(f"uses {unread[0]}, which cannot be read; export it again as plain triangles")
    for accessor in positions:
        check_count(accessor["count"])
    return set.intersection(*(set(primitive["attributes"]) for primitive in primitives)) if primitives else set()


def _columns(shape: Any, matrix: np.ndarray, attributes: set[str]) -> Columns:
    linear = matrix[:3, :3]
    columns = named(names.XYZ, np.asarray(shape.vertices) @ linear.T + matrix[:3, 3])
    if "NORMAL" in attributes and hasattr(shape, "vertex_normals"):
        columns |= named(names.NORMALS, unit_rows(shape.vertex_normals @ np.linalg.pinv(linear)))
    if "COLOR_0" in attributes:
        columns |= named(names.COLOUR, np.asarray(shape.visual.vertex_colors)[:, :3])
    # An application's own attributes start with an underscore, as in _LABEL.
    for name, values in getattr(shape, "vertex_attributes", {}).items():
        columns[name.lstrip("_").lower()] = values[:, 0] if values.shape[1:] == (1,) else values
    return columns
