from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from pointweave import Cloud, PointweaveError
from pointweave.io import read, write
from pointweave.report.pictures import Panel, draw_clouds, draw_curves, error_colours, label_colours
from pointweave.report.plots import even_rows, into_unit_sphere
from pointweave.report.raster import rasterise
from pointweave.report.records import Case
from pointweave.report.showing import show
from pointweave.sampling.preparing import turn_upright
from pointweave.tasks.classes import ClassPrediction

POINTS = np.random.default_rng(0).uniform(-1, 1, (500, 3))


def has_colour(path, colour):
    return bool((np.abs(imread(path)[..., :3] - colour).max(axis=2) < 0.05).any())


def test_a_labelled_file_keeps_the_colours_of_predict(command):
    write("a.ply", Cloud(POINTS), np.where(POINTS[:, 2] > 0, 7, 3), np.ones(500), colour=True)
    plot = show("a.ply").plot
    np.testing.assert_allclose(plot.views[""], read("a.ply").colour, atol=1e-6)
    assert [name for name, _ in plot.legend] == ["3", "7"]
    assert command("show", "a.ply", "--out", "new/a.png") == (0, f"{Path('new/a.png')}\n", "")
    assert [has_colour("new/a.png", colour) for colour in label_colours([3, 7, 0])] == [True, True, False]


def test_colour_comes_from_labels_then_the_file_then_height():
    colour, same = (POINTS + 1) / 2, np.zeros(500, int)
    clouds = [Cloud(POINTS, colour=colour, labels=np.arange(500)), Cloud(POINTS, colour=colour, labels=same)]
    plots = [show(cloud).plot for cloud in (*clouds, Cloud(POINTS, colour=0 * colour))]
    assert [plot.facts["Colour"] for plot in plots] == ["label", "its own", "height"]
    assert plots[0].legend[-1] == ("and 470 more", None)


@pytest.mark.parametrize("up", "xyz")
def test_survey_coordinates_stand_as_the_network_sees_them(up):
    far = np.vstack([POINTS + np.array([5e5, 4e6, 300]), [np.nan, 0, np.inf]])
    expected = into_unit_sphere(turn_upright(torch.tensor(POINTS), up).numpy())
    np.testing.assert_allclose(show(far, up=up).plot.points, expected, atol=1e-8)


def test_a_mesh_is_drawn_as_its_surface_in_a_small_page(command):
    Path("a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 3\n")
    assert command("show", "a.obj")[:2] == (0, "a.html\n")
    assert 1_000_000 < Path("a.html").stat().st_size < 5_000_000


def test_thinning_covers_a_grid_evenly():
    rows = even_rows(1_000_000, 10_000)
    assert (rows // 100 == np.arange(10_000)).all()
    assert np.bincount(rows % 100).min() > 60


def test_nothing_is_replaced_unasked_and_an_input_never(command):
    Path("a.html").write_text(text := "0 0 0\n1 1 1\n")
    Path("a.xyz").symlink_to("a.html")
    Path("b.xyz").write_text(text)
    Path("nan.xyz").write_text("nan nan nan\n")
    refusals = {
        ("a.xyz", "--overwrite"): "is an input",
        ("b.xyz", "--out", "a.html"): "exists already",
        ("b.xyz", "--out", "b.xyz", "--overwrite"): "must end in .html",
        ("b.xyz", "--label", "part"): "cannot take labels",
        ("nan.xyz",): "has no point",
        ("missing.ply",): "No such file",
    }
    for arguments, cause in refusals.items():
        status, _, error = command("show", *arguments)
        assert (status, cause in error) == (1, True), error
    assert {path.read_text() for path in Path().glob("[ab].*")} == {text}
    assert command("show", "b.xyz", "--out", "a.html", "--overwrite")[0] == 0
    assert "<canvas" in Path("a.html").read_text("utf-8")


def test_a_prediction_is_drawn_if_it_has_a_cloud():
    case = Case("a", POINTS, np.array(1), 0.5)
    drawing = show(ClassPrediction("y", 0.5, np.ones(2), case=case, classes=("x", "y")))
    assert drawing.plot.facts == {"Prediction": "y", "Confidence": "50%"}
    with pytest.raises(PointweaveError, match="no cloud"):
        show(ClassPrediction("y", 0.5, np.ones(2)))


def test_up_is_up_and_the_nearer_point_hides_the_farther():
    image = rasterise(np.array([[0, 0, 1], [0, 0, -1]]), np.eye(3)[:2], 200).astype(int)
    red, green = (np.nonzero(image[..., channel] > image[..., 2] + 100)[0] for channel in (0, 1))
    assert red.max() < 20 and green.min() > 180
    floor = np.random.default_rng(0).uniform(-1, 1, (40_000, 3)) * [1, 1, 0]
    for height, colour in ((0.05, 0), (-0.05, 1)):
        image = rasterise(np.vstack([floor + np.array([0, 0, height]), floor]), np.eye(3)[:2].repeat(40_000, 0), 200)
        assert image[100, 100].argmax() == colour


@pytest.mark.filterwarnings("error")
def test_any_name_is_drawn_with_no_complaint(odd_names, tmp_path, caplog):
    panel = Panel(POINTS, error_colours(POINTS[:, 2] > 0, np.ones(500)))
    rows, legend = [[panel, Panel(POINTS[:1], panel.colours[:1])], [panel]], [(name, (0, 0, 0)) for name in odd_names]
    draw_clouds(tmp_path / "a.png", rows, odd_names[-2:], odd_names[-4:-2], title="$x^$\n\x1b", legend=legend)
    assert all(has_colour(tmp_path / "a.png", colour) for colour in error_colours([0, 0], [0, 1]))
    curves = {name: ([0.9, 0.5 + place / 50], [0.01, 0.02]) for place, name in enumerate(odd_names)}
    draw_curves(tmp_path / "b.png", [1024, 128], curves, "$x^$", "椅子")
    assert has_colour(tmp_path / "b.png", np.array([0x25, 0x63, 0xC9]) / 255)
    assert not caplog.records
