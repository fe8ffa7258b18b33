import base64
import json
import tracemalloc

import numpy as np
import pytest

from pointweave.errors import PointweaveError
from pointweave.io import read

CORNERS = np.eye(3, dtype="f4")
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]  # about z


def gltf(path, arrays, primitive, nodes=({"mesh": 0},)):
    """One mesh, under the first of `nodes`. An accessor's number is its place in `arrays`."""
    document = {"scenes": [{"nodes": [0]}], "nodes": nodes, "meshes": [{"primitives": [primitive]}]}
    document |= {"buffers": [], "bufferViews": [], "accessors": []}
    for index, values in enumerate(arrays):
        document["buffers"].append({"uri": f"data:;base64,{base64.b64encode(values.tobytes()).decode()}"})
        document["bufferViews"].append({"buffer": index, "byteLength": values.nbytes})
        kind = {"uint8": 5121, "uint16": 5123, "float32": 5126}[values.dtype.name]
        shape = "SCALAR" if values.ndim == 1 else f"VEC{values.shape[1]}"
        document["accessors"].append({"bufferView": index, "componentType": kind, "type": shape, "count": len(values)})
    path.write_text(json.dumps(document))
    return path


def edit(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))


def instanced(**attributes):
    return {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}


def test_gpu_instances_are_placed_within_their_node(tmp_path):
    poses = [[[0, 0, 0], [0, 0, 5]], [[0, 0, 0, 1], QUARTER_TURN], [[1, 1, 1], [-2, 1, 1]]]
    node = instanced(TRANSLATION=1, ROTATION=2, SCALE=3) | {"translation": [10, 0, 0]}
    cloud = read(gltf(tmp_path / "a.gltf", [CORNERS, *map(np.float32, poses)], {"attributes": {"POSITION": 0}}, [node]))
    np.testing.assert_allclose(cloud.points - [10, 0, 0], [*CORNERS, [0, -2, 5], [-1, 0, 5], [0, 0, 6]], atol=1e-6)
    assert cloud.faces.tolist() == [[0, 1, 2], [5, 4, 3]] and cloud.up == "y"


def test_points_have_normals_colour_and_labels(tmp_path):
    arrays = [CORNERS, (CORNERS * 13107).astype("u2"), np.uint8([4, 5, 6])]
    primitive = {"mode": 0, "attributes": {"POSITION": 0, "NORMAL": 0, "COLOR_0": 1, "_LABEL": 2}}
    cloud = read(
        gltf(tmp_path / "a.gltf", arrays, primitive, [{"mesh": 0, "rotation": QUARTER_TURN, "scale": [3] * 3}])
    )
    np.testing.assert_allclose([cloud.normals, cloud.points / 3], [[[0, 1, 0], [-1, 0, 0], [0, 0, 1]]] * 2, atol=1e-6)
    assert np.allclose(cloud.colour, CORNERS / 5) and cloud.labels.tolist() == [4, 5, 6] and cloud.faces is None


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_face_one_way(mode, order, tmp_path):
    arrays = [np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), np.uint8(order)]
    cloud = read(gltf(tmp_path / "a.gltf", arrays, {"mode": mode, "attributes": {"POSITION": 0}, "indices": 1}))
    assert cloud.face_normals.tolist() == [[0, 0, 0.5]] * 2 and set(cloud.faces.ravel()) == {0, 1, 2, 3}


def test_interleaved_and_sparse_positions(tmp_path):
    path = gltf(tmp_path / "a.gltf", [np.c_[CORNERS, CORNERS + 7], np.uint8([1])], {"attributes": {"POSITION": 0}})
    sparse = {"count": 1, "indices": {"bufferView": 1, "componentType": 5121}, "values": {"bufferView": 0}}
    edit(path, lambda document: document["bufferViews"][0].update(byteStride=24))
    edit(path, lambda document: document["accessors"][0].update(type="VEC3", byteOffset=12, sparse=sparse))
    assert read(path).points.tolist() == [[8, 7, 7], [1, 0, 0], [7, 7, 8]]


@pytest.mark.parametrize("things", ["points", "faces"])
@pytest.mark.parametrize("nodes", [[instanced(SCALE=2)], [{"children": list(range(1, 3001))}, *[{"mesh": 0}] * 3000]])
def test_instances_are_counted_before_they_are_made(things, nodes, tmp_path):
    vertices, corners = (20_000, 3) if things == "points" else (3, 120_000)
    arrays = [np.ones((vertices, 3), "f4"), np.zeros(corners, "u1"), np.ones((3000, 3), "f4")]
    path = gltf(tmp_path / "a.gltf", arrays, {"attributes": {"POSITION": 0}, "indices": 1}, nodes)
    tracemalloc.start()
    try:
        with pytest.raises(PointweaveError, match=f"has (60|120),000,000 {things}, and the limit"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("accessors", {"count": 6}, "cut short"),
        ("accessors", {"byteOffset": -4}, "negative offset"),
        ("accessors", {"type": "VEC2"}, "damaged"),
        ("buffers", {"uri": "../a.bin"}, "outside its own folder"),
        ("nodes", {"mesh": 3}, "damaged"),
        ("scenes", {"nodes": []}, "holds no points"),
    ],
)
def test_damaged_scenes(part, change, cause, tmp_path):
    path = gltf(tmp_path / "a.gltf", [CORNERS], {"attributes": {"POSITION": 0}}, [{"mesh": 0, "children": [0]}])
    assert len(read(path).points) == 3
    edit(path, lambda document: document[part][0].update(change))
    with pytest.raises(PointweaveError, match=f"a.gltf: .*{cause}"):
        read(path)
