"""Every instance of every mesh of a glTF scene, joined in world space."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.io import names
from pointweave.io.failures import Refusal, parsing_as
from pointweave.io.formats.gltf.document import Document
from pointweave.io.limits import check_count
from pointweave.io.rotations import rotation_matrices
from pointweave.io.table import Columns, Lists, Table, joined, named, unit_rows

_PACKING = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression", "KHR_mesh_quantization"}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6


@np.errstate(invalid="ignore", over="ignore")
def read(path: Path) -> Table:
    with parsing_as("a glTF file"):
        document = Document(path)
        if packing := _PACKING.intersection(document.json.get("extensionsRequired", [])):
            raise Refusal(f"uses {min(packing)}, which cannot be read; export it again as plain triangles")
        meshes = [_primitives(document, mesh) for mesh in document.json.get("meshes", [])]
        placed = [(node, matrix) for node, matrix in _nodes(document.json) if "mesh" in node and meshes[node["mesh"]]]
        _check_totals(document, meshes, [node for node, _ in placed])

        parts = []
        faces = []
        start = 0
        for node, matrix in placed:
            matrices = matrix @ _instances(document, node)
            for primitive in meshes[node["mesh"]]:
                parts.append(_columns(document, primitive["attributes"], matrices))
                if primitive["mode"] != _POINTS:
                    faces.append(_faces(document, primitive, matrices) + start)
                start += len(parts[-1]["x"])
        return Table(joined(parts), Lists.from_rows(np.concatenate(faces)) if faces else None, up="y")


def _primitives(document: Document, mesh: Any) -> list[Any]:
    """Those that are points or a surface."""
    primitives = [{"mode": _TRIANGLES} | each for each in mesh["primitives"] if "POSITION" in each["attributes"]]
    for primitive in primitives:
        if not document.json["accessors"][primitive["attributes"]["POSITION"]].keys() & {"bufferView", "sparse"}:
            raise Refusal("has positions that cannot be read; export it again as plain triangles")
    kinds = (_POINTS, _TRIANGLES, _STRIP, _FAN)
    return [each for each in primitives if each["mode"] in kinds and document.count(each["attributes"]["POSITION"])]


def _nodes(json: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """Each node of the scene, once, with its place in the world."""
    roots = json["scenes"][json.get("scene", 0)].get("nodes", []) if json.get("scenes") else []
    waiting = [(index, np.eye(4)) for index in roots]
    seen = set()
    while waiting:
        index, above = waiting.pop()
        if index not in seen:
            seen.add(index)
            node = json["nodes"][index]
            pose = {name: np.array([node[name]]) for name in ("translation", "rotation", "scale") if name in node}
            matrix = above @ np.reshape(node.get("matrix", np.eye(4)), (4, 4)).T @ _matrices(1, **pose)[0]
            yield node, matrix
            waiting += [(child, matrix) for child in node.get("children", [])]


def _matrices(count: int, translation: Any = 0, rotation: Any = None, scale: Any = None) -> np.ndarray:
    matrices = np.tile(np.eye(4), (count, 1, 1))
    if rotation is not None:
        matrices[:, :3, :3] = rotation_matrices(rotation)
    if scale is not None:
        matrices[:, :3, :3] *= scale[:, None]
    matrices[:, :3, 3] = translation
    return matrices


def _instancing(document: Document, node: Any) -> tuple[int, dict[str, int]]:
    """How many copies of its mesh a node has, and the arrays that place them."""
    attributes = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    pose = {name.lower(): attributes[name] for name in ("TRANSLATION", "ROTATION", "SCALE") if name in attributes}
    return max(map(document.count, attributes.values()), default=1), pose


def _instances(document: Document, node: Any) -> np.ndarray:
    count, pose = _instancing(document, node)
    return _matrices(count, **{name: document.array(accessor) for name, accessor in pose.items()})


def _check_totals(document: Document, meshes: list[list[Any]], nodes: list[Any]) -> None:
    """From the declared counts alone, since instances can multiply a small file past any memory."""
    points = [sum(document.count(each["attributes"]["POSITION"]) for each in mesh) for mesh in meshes]
    faces = [sum(_face_count(document, each) for each in mesh) for mesh in meshes]
    for things, counts in {"points": points, "faces": faces}.items():
        check_count(sum(_instancing(document, node)[0] * counts[node["mesh"]] for node in nodes), things)


def _face_count(document: Document, primitive: Any) -> int:
    corners = document.count(primitive.get("indices", primitive["attributes"]["POSITION"]))
    return {_POINTS: 0, _TRIANGLES: corners // 3}.get(primitive["mode"], max(corners - 2, 0))


def _columns(document: Document, attributes: dict[str, int], matrices: np.ndarray) -> Columns:
    positions = document.array(attributes["POSITION"])
    linear = matrices[:, :3, :3]
    columns = named(names.XYZ, (positions @ linear.mT + matrices[:, None, :3, 3]).reshape(-1, 3))
    for name, accessor in attributes.items():
        if document.count(accessor) != len(positions):
            continue
        if name == "NORMAL":
            normals = document.array(accessor) @ np.linalg.pinv(linear)
            columns |= named(names.NORMALS, unit_rows(normals.reshape(-1, 3)))
        elif name == "COLOR_0":
            colour = document.array(accessor)[:, :3]
            colour = colour / (1 if colour.dtype.kind == "f" else np.iinfo(colour.dtype).max)
            columns |= named(names.COLOUR, np.tile(colour, (len(matrices), 1)))
        elif name.startswith("_"):  # an application's own, as in _LABEL
            values = np.tile(document.array(accessor), (len(matrices), 1))
            columns[name.lstrip("_").lower()] = values[:, 0] if values.shape[1] == 1 else values
    return columns


def _faces(document: Document, primitive: Any, matrices: np.ndarray) -> np.ndarray:
    count = document.count(primitive["attributes"]["POSITION"])
    corners = document.array(primitive["indices"])[:, 0] if "indices" in primitive else np.arange(count)
    if np.any((corners < 0) | (corners >= count)):
        raise Refusal(f"has a face that names a vertex other than its mesh's {count:,}")
    if primitive["mode"] == _TRIANGLES:
        faces = corners.reshape(-1, 3)
    else:
        faces = np.stack([corners[:-2], corners[1:-1], corners[2:]], axis=1)
        if primitive["mode"] == _FAN:
            faces[:, 0] = corners[:1]
        else:
            faces[1::2] = faces[1::2, ::-1]
    # A mirroring transform turns faces inside out.
    faces = np.where(np.linalg.det(matrices)[:, None, None] < 0, faces[:, ::-1], faces)
    return (faces + count * np.arange(len(matrices))[:, None, None]).reshape(-1, 3)
