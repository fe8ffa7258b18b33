import json
import struct

import numpy as np
import pytest
import trimesh

from pointweave.errors import PointweaveError
from pointweave.io import Cloud, read, sample_surface, side_files, write

BOX = trimesh.creation.box([1, 2, 4])


@pytest.mark.parametrize("kind", ["off", "obj", "stl", "stl_ascii", "glb", "ply"])
def test_a_box_is_sampled_by_area(kind, tmp_path):
    path = tmp_path / f"box.{kind[:3]}"
    BOX.export(path, file_type=kind)
    samples = sample_surface(read(path), 2800)
    on_side = np.isclose(np.abs(samples.points), [0.5, 1, 2])
    np.testing.assert_allclose(on_side.sum(axis=0), [1600, 800, 400], atol=8)
    np.testing.assert_allclose(samples.normals, on_side * np.sign(samples.points), atol=1e-6)
    np.testing.assert_allclose(samples.points[on_side[:, 0], 1:].std(axis=0), np.array([2, 4]) / 12**0.5, rtol=0.05)
    assert np.array_equal(samples.points, sample_surface(read(path), 2800).points)


def test_samples_carry_what_the_vertices_have():
    corners = np.eye(3)
    cloud = Cloud(corners, -corners, corners, np.array([0.0, 10, 0]), np.array([5, 6, 7]), faces=np.array([[0, 1, 2]]))
    samples = sample_surface(cloud, 100)
    assert np.allclose(samples.colour, samples.points) and np.allclose(samples.intensity, samples.points[:, 1] * 10)
    assert np.allclose(samples.normals, -samples.points / np.linalg.norm(samples.points, axis=1, keepdims=True))
    assert np.array_equal(samples.labels, 5 + samples.points.argmax(axis=1))


def test_faces_without_area_are_never_drawn():
    points = np.vstack([np.eye(3), [np.nan] * 3])
    faces = np.array([[0, 0, 1], [0, 1, 3], [0, 1, 2], [2, 2, 2]])
    assert set(sample_surface(Cloud(points, faces=faces, face_labels=np.arange(4)), 50).labels) == {2}
    assert not Cloud(points, faces=faces[:2]).is_mesh and not Cloud(points).is_mesh
    with pytest.raises(PointweaveError, match="no surface"):
        sample_surface(Cloud(points, faces=faces[:2]), 50)


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_ply_keeps_polygons_and_other_elements(encoding, tmp_path):
    header = (
        f"ply\nformat {encoding} 1.0\ncomment TextureFile a.png\nelement vertex 4\n"
        "property float x\nproperty float y\nproperty float z\n"
        "element face 2\nproperty list uchar int vertex_indices\nproperty list uchar float uv\nproperty short part\n"
        "element camera 1\nproperty double focal\nend_header\n"
    )
    rows = [("3f", corner) for corner in [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]]
    rows += [("B4iBfh", (4, 0, 1, 2, 3, 1, 0.5, 8)), ("B3iB2fh", (3, 3, 2, 1, 2, 0.25, 1, 9)), ("d", (35,))]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for _, row in rows).encode()
    else:
        body = b"".join(struct.pack(f">{layout}", *row) for layout, row in rows)
    (tmp_path / "a.ply").write_bytes(header.encode() + body)

    cloud = read(tmp_path / "a.ply")
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [3, 2, 1]] and cloud.face_labels.tolist() == [8, 8, 9]
    write(tmp_path / "b.ply", cloud, np.arange(4))
    written = (tmp_path / "b.ply").read_bytes()
    assert b"comment TextureFile a.png\n" in written
    assert written.endswith(struct.pack("<B4ihBfB3ihB2fd", 4, 0, 1, 2, 3, 8, 1, 0.5, 3, 3, 2, 1, 9, 2, 0.25, 1, 35))


def test_obj_indices_and_normals(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 1 1 0\nvn 1 0 0\nvn 0 0 2\nf -3//2 -2//2 -1//-1\nv 0 1 0\nf 1/1/2 3/1/2 \\\n 4/1/2\n"
    (tmp_path / "a.obj").write_text(text, encoding="utf-8-sig")
    cloud = read(tmp_path / "a.obj")
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3]] and cloud.normals.tolist() == [[0, 0, 1]] * 4


def test_gltf_with_a_mirrored_node_and_a_buffer_file(tmp_path):
    box = BOX.copy()
    box.visual.vertex_colors = [255, 0, 51, 255]
    box.vertex_attributes["_LABEL"] = np.arange(8, dtype=np.float32)
    scene = trimesh.Scene()
    scene.add_geometry(box, transform=np.diag([-2.0, 1, 1, 1]))
    for name, content in trimesh.exchange.gltf.export_gltf(scene, merge_buffers=True).items():
        (tmp_path / name).write_bytes(content)
    path = tmp_path / "model.gltf"

    cloud = read(path)
    assert np.array_equal(cloud.points, BOX.vertices * [-2, 1, 1]) and cloud.labels.tolist() == list(range(8))
    assert np.allclose(cloud.colour, [1, 0, 0.2])
    assert np.all(np.sum(cloud.face_normals * cloud.points[cloud.faces[:, 0]], axis=1) > 0)

    path.write_text(json.dumps(json.loads(path.read_text()) | {"extensionsRequired": ["KHR_draco_mesh_compression"]}))
    with pytest.raises(PointweaveError, match="uses KHR_draco"):
        read(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"extensionsRequired": []}))
    [buffer] = side_files(path)
    buffer.unlink()
    with pytest.raises(PointweaveError, match=f"{buffer.name}, which is missing"):
        read(path)


def test_gltf_of_points(tmp_path):
    trimesh.PointCloud(np.eye(3), colors=[[255, 0, 0, 255]] * 3).export(tmp_path / "a.glb")
    cloud = read(tmp_path / "a.glb")
    assert np.array_equal(cloud.points, np.eye(3)) and np.allclose(cloud.colour, [1, 0, 0]) and not cloud.is_mesh


@pytest.mark.parametrize("order", [1, -1])
def test_a_concave_polygon_is_covered_exactly(tmp_path, order):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 1), (0, 0), (2, 0)][::order]
    for start in range(len(outline)):
        corners = "".join(f"{x} 5 {z}\n" for x, z in outline[start:] + outline[:start])
        (path := tmp_path / "l.off").write_text(f"OFF\n7 1 0\n{corners}7 0 1 2 3 4 5 6\n")
        normals = read(path).face_normals
        assert np.abs(normals).sum() == 3 == -order * normals[:, 1].sum()
