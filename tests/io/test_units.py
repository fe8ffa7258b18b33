"""The network gets one unit of length, and the user gets their own coordinates back."""

from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr

from pointweave.io import Cloud, read, sample_surface, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SHAPE = np.random.default_rng(0).uniform(-1, 1, (60, 3)) * [2, 1, 3]  # metres east, north and up
FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937


def in_degrees(longitude=10, latitude=45):
    bearings, distances = np.degrees(np.arctan2(*SHAPE.T[:2])), np.hypot(*SHAPE.T[:2])
    start = np.full((2, len(SHAPE)), [[longitude], [latitude]], float)
    return np.c_[*pyproj.Geod(ellps="WGS84").fwd(*start, bearings, distances)[:2], SHAPE[:, 2]]


def distances(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


def assert_is_the_shape(metres):
    np.testing.assert_allclose(metres - metres[0], SHAPE - SHAPE[0], atol=1e-3)


def table(path, header, points):
    np.savetxt(path, points, delimiter="," if "," in header else " ", header=header, comments="", encoding="utf-8")
    return path


def las(path, points, system):
    """`system` is GeoTIFF keys, or the text of a WKT record."""
    data = laspy.create(point_format=1, file_version="1.4")
    data.header.offsets, data.header.scales = points.mean(axis=0), np.ptp(points, axis=0) / 1e8
    data.x, data.y, data.z = points.T
    if isinstance(system, dict):
        data.vlrs.append(record := GeoKeyDirectoryVlr())
        record.geo_keys = [GeoKeyEntryStruct(key, 0, 1, value) for key, value in system.items()]
    else:
        data.vlrs.append(WktCoordinateSystemVlr(system))
    data.write(path)
    return path


def wkt(name):
    return pyproj.CRS(name).to_wkt("WKT1_GDAL")


@pytest.mark.parametrize("place", [(10, 45), (180, -17), (-70, 89.9), (0, 0), (30, 90)])
def test_degrees_become_metres_anywhere(place, tmp_path):
    cloud = read(table(tmp_path / "a.csv", "lon,lat,alt", points := in_degrees(*place)))
    assert cloud.unit == 1 and np.array_equal(cloud.points, points)
    np.testing.assert_allclose(distances(cloud.lengths), distances(SHAPE), atol=1e-4)


@pytest.mark.parametrize(
    ("header", "points", "unit"),
    [
        ("Latitude,Longitude,Height", in_degrees()[:, [1, 0, 2]], 1),
        ("lon_deg lat_deg alt_ft", in_degrees() / [1, 1, FOOT], 1),
        ("X (°),Y (°),Z (m)", in_degrees(), 1),
        ("X (ft),Y (ft),Z (m)", SHAPE / [FOOT, FOOT, 1], 1),
        ("# X (US survey feet) Y (US survey feet) Z [mm]", SHAPE / [SURVEY_FOOT, SURVEY_FOOT, 0.001], 1),
        ("X\uff08ft\uff09,Y\uff08ft\uff09,Z\uff08m\uff09", SHAPE / [FOOT, FOOT, 1], 1),
        ("X (ft),Y (ft),Z (ft)", SHAPE / FOOT, FOOT),
        ("x_mm,y_mm,z", SHAPE * 1000, 0.001),
    ],
)
def test_units_in_a_header(header, points, unit, tmp_path):
    cloud = read(path := table(tmp_path / "a.txt", header, points))
    assert cloud.unit == unit and (cloud.lengths is cloud.points) == (unit != 1)
    assert_is_the_shape(cloud.lengths * unit)
    write(path, cloud, np.arange(60))
    assert np.array_equal(read(path).points, cloud.points) and np.array_equal(read(path).lengths, cloud.lengths)


@pytest.mark.parametrize("points", [SHAPE, SHAPE / 4, SHAPE + 5e5, in_degrees() + np.array([0, 100, 0])])
def test_what_cannot_be_degrees_is_left(points, tmp_path):
    for path in (table(tmp_path / "a.csv", "lon,lat,z", points), las(tmp_path / "a.las", points, wkt("EPSG:4326"))):
        cloud = read(path)
        assert cloud.lengths is cloud.points and cloud.unit is None


def test_strays_and_missing_fixes_do_not_hide_degrees():
    points = np.vstack([np.zeros((80, 3)), [[50, 99, 0], [-120, 3, 0]], in_degrees()])
    cloud = Cloud.from_array(np.rec.fromarrays(points.T, names="long,lat,h"))
    assert np.isnan(cloud.lengths[:81]).all()
    assert_is_the_shape(cloud.lengths[82:])


@pytest.mark.parametrize(
    ("system", "points", "unit"),
    [
        ({1024: 2, 2048: 4326}, in_degrees(), 1),
        ({2048: 4269, 4099: 9002}, in_degrees() / [1, 1, FOOT], 1),
        ({1024: 2, 2048: 32767, 2054: 9105}, in_degrees() / [0.9, 0.9, 1], 1),
        (wkt("EPSG:4326"), in_degrees(), 1),
        (wkt("EPSG:4269+6360"), in_degrees() / [1, 1, SURVEY_FOOT], 1),
        (wkt("EPSG:2263+5703"), SHAPE / [SURVEY_FOOT, SURVEY_FOOT, 1], 1),
        ({1024: 1, 3072: 2263, 4096: 5703}, SHAPE / [SURVEY_FOOT, SURVEY_FOOT, 1], 1),
        ({1024: 1, 3072: 32632, 4096: 5703, 4099: 9002}, SHAPE / [1, 1, FOOT], 1),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}, SHAPE / FOOT, FOOT),
        (wkt("EPSG:2992+6360"), SHAPE / FOOT, FOOT),
    ],
)
def test_units_of_a_las_coordinate_system(system, points, unit, tmp_path):
    cloud = read(path := las(tmp_path / "a.las", points, system))
    assert cloud.unit == pytest.approx(unit) and (cloud.lengths is cloud.points) == (unit != 1)
    assert_is_the_shape(cloud.lengths * unit)
    write(path, cloud, np.arange(60))
    assert np.array_equal(read(path).points, cloud.points) and read(path).axes == cloud.axes


def test_an_unreadable_coordinate_system_leaves_the_points(tmp_path):
    with pytest.warns(UserWarning, match="coordinate system cannot be read"):
        cloud = read(las(tmp_path / "a.las", SHAPE, 'PROJCS["cut sho'))
    assert cloud.unit is None and read(las(tmp_path / "b.las", SHAPE, {1024: 1, 3072: 1})).unit is None
    assert_is_the_shape(cloud.lengths)


def test_degrees_keep_their_digits_in_a_new_las_file(tmp_path):
    cloud = read(table(tmp_path / "a.csv", "lon,lat,z", in_degrees() * [1, 1, 100]))
    write(tmp_path / "a.las", cloud)
    np.testing.assert_allclose(read(tmp_path / "a.las").points[:, :2], cloud.points[:, :2], rtol=0, atol=1e-11)


def test_units_and_up_pass_to_changed_clouds_and_samples(tmp_path):
    cloud = replace(
        read(table(tmp_path / "a.csv", "x (ft),y (ft),z (m)", np.eye(3))), faces=np.array([[0, 1, 2]]), up="y"
    )
    samples = sample_surface(cloud, 10)
    assert np.array_equal(cloud.lengths, np.diag([FOOT, FOOT, 1])) and (samples.unit, samples.up) == (1, "y")
    np.testing.assert_allclose((samples.lengths - cloud.lengths[0]) @ samples.normals[0], 0, atol=1e-6)
