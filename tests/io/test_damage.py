"""Cut and mutated files give an error that names them, or all of their points, or a warning."""

import io
import struct
import warnings

import laspy
import numpy as np
import pypcd4
import pytest
import trimesh

from pointweave.errors import PointweaveError
from pointweave.io import MAX_POINTS, Cloud, read, write

MESH = trimesh.creation.icosahedron()
ROWS = [" ".join(f"{value:.3f}" for value in vertex) + "\n" for vertex in MESH.vertices]
POLYGONS = "OFF\n12 3 0\n" + "".join(ROWS) + "3 0 1 2\n4 3 4 5 6\n3 9 10 11\n"


def exported(kind, **options):
    content = MESH.export(file_type=kind, **options)
    return content.encode() if isinstance(content, str) else content


def pcd(encoding):
    buffer = io.BytesIO()
    pypcd4.PointCloud.from_xyz_points(np.tile(MESH.vertices, (2, 1))).save(buffer, pypcd4.Encoding(encoding))
    assert f"DATA {encoding}\n".encode() in buffer.getvalue()
    return buffer.getvalue()


def written(path):
    path.with_suffix(".off").write_text(POLYGONS)
    write(path, read(path.with_suffix(".off")), np.array(["a", "b c"] * 6), colour=True)
    return path.read_bytes()


SAMPLES = {
    "binary.ply": lambda _: exported("ply"),
    "ascii.ply": lambda _: exported("ply", encoding="ascii"),
    "polygons.ply": written,
    "ascii.pcd": lambda _: pcd("ascii"),
    "compressed.pcd": lambda _: pcd("binary_compressed"),
    "binary.pcd": written,
    "a.npy": written,
    "a.las": written,
    "a.off": lambda _: POLYGONS.encode(),
    "binary.stl": lambda _: exported("stl"),
    "ascii.stl": lambda _: exported("stl_ascii"),
    "counted.pts": lambda _: f"12\n{''.join(ROWS)}".encode(),
    # These two declare no count, so nothing can show that whole lines are missing.
    "a.obj": lambda _: exported("obj", include_normals=True),
    "a.csv": written,
}


def rows_read_in_silence(path, content):
    """None where the reader objects."""
    path.write_bytes(content)
    with warnings.catch_warnings(record=True) as reported:
        warnings.simplefilter("always")
        try:
            cloud = read(path)
        except PointweaveError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            return None
    return None if any(each.category is UserWarning for each in reported) else len(cloud.points)


@pytest.mark.parametrize("name", SAMPLES)
def test_cut_files(name, tmp_path):
    content = SAMPLES[name](path := tmp_path / name)
    whole = rows_read_in_silence(path, content)
    assert whole
    for length in np.random.default_rng(0).integers(0, len(content), 150):
        rows = rows_read_in_silence(path, content[:length])
        if name in ("a.obj", "a.csv"):
            starts = (b"v ",) if name == "a.obj" else (b"-", b"0")
            complete = sum(line.startswith(starts) for line in content[:length].split(b"\n")[:-1])
            assert rows is None or rows >= complete, length
        else:
            assert rows in (None, whole), length


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_files(name, tmp_path):
    content = SAMPLES[name](path := tmp_path / name)
    whole = rows_read_in_silence(path, content)
    random = np.random.default_rng(0)
    for _ in range(300):
        place = int(len(content) * random.random() ** 2)  # mostly in the header
        byte = bytes([random.choice([*b'0129 -.,"#\n\0\xff', random.integers(256)])])
        mutated = content[:place] + byte + content[place + random.integers(2) :]
        rows = rows_read_in_silence(path, mutated)
        # In OBJ, a vertex line with a damaged keyword is some other statement, which no reader can tell.
        assert rows is None or rows >= whole - (name == "a.obj"), (place, byte)


def test_a_false_count_below_the_limit_is_not_allocated(tmp_path):
    for name in ("a.ply", "a.pcd"):
        write(path := tmp_path / name, Cloud(np.eye(7, 3)))
        path.write_bytes(path.read_bytes().replace(b" 7\n", b" %d\n" % MAX_POINTS))
        with pytest.raises(PointweaveError, match="declares 50,000,000 points but holds 7"):
            read(path)


def test_las_that_claims_billions_of_header_records(tmp_path):
    write(path := tmp_path / "a.las", Cloud(np.eye(3)))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 100, 4_000_000_000)
    path.write_bytes(content)
    with pytest.raises(PointweaveError, match="4,000,000,000 records"):
        read(path)


def test_paths_that_are_no_cloud(tmp_path):
    (tmp_path / "a.ply").mkdir()
    (tmp_path / "a.docx").write_text("text")
    for name, cause in [("gone.ply", "No such file"), ("a.ply", "is a folder"), ("a.docx", "not a known kind")]:
        with pytest.raises(PointweaveError, match=f"{name}: .*{cause}"):
            read(tmp_path / name)


@pytest.mark.parametrize("count", [300, 210_000])
def test_laz_chunks_that_claim_gigabytes(count, tmp_path):
    write(path := tmp_path / "a.laz", Cloud(np.random.default_rng(0).random((count, 3))))
    whole = path.read_bytes()
    [start] = struct.unpack_from("<I", whole, 96)
    [table] = struct.unpack_from("<q", whole, start)
    for place, cause in {table + 4: "4,000,000,000 chunks", start + 8 + 30 + 4: "longer than the room"}.items():
        path.write_bytes(whole[:place] + struct.pack("<I", 4_000_000_000) + whole[place + 4 :])
        with pytest.raises(PointweaveError, match=f"a.laz: is damaged.*{cause}"):
            read(path)


@pytest.mark.parametrize("point_format", range(11))
def test_sound_laz_chunks_pass_in_every_point_format(point_format, tmp_path):
    las = laspy.create(point_format=point_format)
    las.add_extra_dim(laspy.ExtraBytesParams("label", "u2"))
    las.X = np.arange(50_001)  # two chunks
    las.write(tmp_path / "a.laz", laz_backend=laspy.LazBackend.Laszip)
    np.testing.assert_array_equal(read(tmp_path / "a.laz").points[:, 0], las.x)
