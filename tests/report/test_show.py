from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from matplotlib.image import imread

from pointweave import Cloud, PointweaveError
from pointweave.io import read, write
from pointweave.report.framing import FROM_ABOVE, OBLIQUE, first_direction
from pointweave.report.pictures import Panel, draw_clouds, draw_curves, error_colours, label_colours
from pointweave.report.raster import rasterise
from pointweave.report.records import Case
from pointweave.report.showing import show
from pointweave.report.thinning import even_rows
from pointweave.sampling.preparing import turn_upright
from pointweave.tasks.classes import ClassPrediction

POINTS = np.random.default_rng(0).uniform(-1, 1, (500, 3))


def has_colour(path, colour):
    return bool((np.abs(imread(path)[..., :3] - colour).max(axis=2) < 0.05).any())


def legend(plot, colouring):
    return {key.name: key.size for key in plot.colourings[colouring].keys}


def test_a_labelled_file_keeps_the_colours_of_predict(command):
    write("a.ply", Cloud(POINTS), np.where(POINTS[:, 2] > 0, 7, 3), np.ones(500), colour=True)
    plot = show("a.ply").plot
    np.testing.assert_allclose(plot.colours("Label"), read("a.ply").colour, atol=1e-6)
    assert list(legend(plot, "Label")) == ["class 3", "class 7"]
    assert command("show", "a.ply", "--out", "new/a.png") == (0, f"{Path('new/a.png')}\n", "")
    assert [has_colour("new/a.png", colour) for colour in label_colours([3, 7, 0])] == [True, True, False]


def test_colour_comes_from_labels_then_the_file_then_height():
    colour, same = (POINTS + 1) / 2, np.zeros(500, int)
    clouds = [Cloud(POINTS, colour=colour, labels=np.arange(500)), Cloud(POINTS, colour=colour, labels=same)]
    plots = [show(cloud).plot for cloud in (*clouds, Cloud(POINTS, colour=0 * colour))]
    assert [plot.views for plot in plots] == [("Label",), ("File's colour",), ("Height",)]
    assert list(plots[0].colourings) == ["Label", "File's colour", "Height"]


def test_a_predicted_tile_shows_its_errors_by_the_names_of_las(tile, tmp_path):
    plot = show(tile).plot
    assert (plot.views, first_direction(plot.points)) == (("Errors",), FROM_ABOVE)
    assert legend(plot, "Errors") == {"right": 9995, "wrong": 105, "not scored": 101}
    assert legend(plot, "Truth") == {"never classified": 101, "ground": 9659, "building": 441}
    assert "wrong" not in legend(show(tile, names={2: "solid", 6: "solid"}).plot, "Errors")
    assert show(tile, label="classification").plot.views == ("Label",)

    las = laspy.read(tile)
    tile = tmp_path / tile.name
    las.original_classification[:50] = 3
    las.write(tile)
    assert legend(show(tile).plot, "Errors")["of a class that is never predicted"] == 50
    las.confidence = np.where(las.original_classification == 0, 0.9, 0)  # Only the unclassified were predicted.
    las.write(tile)
    assert show(tile).plot.views == ("Label",)
    las.confidence[:] = 0.9
    las.original_classification = np.arange(len(las)) % 2
    las.write(tile)
    assert show(tile).plot.views == ("Label",)


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ("original_label label", {}),
        ("part label", {}),
        ("label prediction", {}),
        ("gt label", {}),
        ("a b", {"truth": "a", "label": "b"}),
    ],
)
def test_truth_and_prediction_are_found_by_name(fields, options, tmp_path):
    rows = ["0 0 1 1 1 0.9", "0 1 0 1 2 0.9", "1 0 0 2 2 0.9", "1 1 1 1 1 0.9", "1 2 1 -1 1 0.9"]
    (tmp_path / "a.txt").write_text("\n".join([f"x y z {fields} confidence", *rows]))
    plot = show(tmp_path / "a.txt", **options).plot
    assert plot.views == ("Truth", "Prediction", "Errors")
    assert legend(plot, "Errors") == {"right": 3, "wrong": 1, "not scored": 1}
    assert legend(plot, "Prediction") == {"class 1": 3, "class 2": 2}


def test_the_command_finds_names_and_says_when_it_thins(command, monkeypatch):
    drawn = []
    monkeypatch.setattr("pointweave.report.showing._save", lambda plot, _: drawn.append(plot))
    monkeypatch.setattr("pointweave.report.cloud_plots.MOST_POINTS", 100)
    write("data/test/a.ply", Cloud(POINTS), np.arange(500) // 200)
    Path("data/labels.json").write_text('{"seat": 0, "leg": [1, 2]}')
    assert command("show", "data/test/a.ply")[::2] == (0, "Thinned to 100 of 500 points.\n")
    Path("labels.json").write_text('["a", "b"]')
    assert command("show", "data/test/a.ply", "--names", "labels.json")[0] == 0
    assert [legend(plot, "Label") for plot in drawn] == [
        {"seat": 200, "leg (1)": 200, "leg (2)": 100},
        {"a": 200, "b": 200, "class 2": 100},
    ]


@pytest.mark.parametrize("up", "xyz")
def test_survey_coordinates_stand_as_the_network_sees_them(up):
    far = np.vstack([POINTS + np.array([5e5, 4e6, 300]), [np.nan, 0, np.inf]])
    plot = show(far, up=up).plot
    np.testing.assert_array_equal(plot.points, turn_upright(torch.tensor(far[:-1]), up).numpy())
    np.testing.assert_array_equal(plot.coordinates, far[:-1])
    assert first_direction(plot.points) == OBLIQUE


def test_a_mesh_is_drawn_as_its_lit_surface_with_its_fields(command, monkeypatch):
    monkeypatch.setattr("pointweave.report.cloud_plots._SURFACE_POINTS", 20_000)
    corners, faces = np.vstack([np.eye(3), np.zeros(3)]), np.array([[0, 1, 3], [0, 2, 3]])
    write("a.ply", Cloud(corners, labels=np.array([1, 1, 1, 2]), faces=faces), np.array([1, 1, 2, 2]), np.ones(4))
    plot = show("a.ply", "a.html").plot
    assert (len(np.unique(plot.light)), plot.facts["Size"], plot.thinning) == (2, "2 triangles", "")
    assert legend(plot, "Errors")["wrong"] / len(plot.points) == pytest.approx(1 / 6, abs=0.01)
    assert Path("a.html").stat().st_size < 400_000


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
        ("b.xyz", "--truth", "part"): "b.xyz: cannot take the truth",
        ("b.xyz", "--names", "mine.json"): "--names takes",
        ("nan.xyz",): "has no point",
        ("missing.ply",): "No such file",
    }
    for arguments, cause in refusals.items():
        status, _, error = command("show", *arguments)
        assert (status, cause in error) == (1, True), error
    assert {path.read_text() for path in Path().glob("[ab].*")} == {text}
    assert command("show", "b.xyz", "--out", "a.html", "--overwrite")[0] == 0
    assert "<article" in Path("a.html").read_text("utf-8")


def test_a_prediction_is_drawn_if_it_has_a_cloud():
    case = Case("a", POINTS, np.array(1), 0.5)
    drawing = show(ClassPrediction("y", 0.5, np.ones(2), case=case, classes=("x", "y")))
    assert drawing.plot.facts == {"Prediction": "y", "Confidence": "50%"}
    with pytest.raises(PointweaveError, match="no cloud"):
        show(ClassPrediction("y", 0.5, np.ones(2)))


def test_up_is_up_and_the_nearer_point_hides_the_farther():
    (image,) = rasterise(np.array([[0, 0, 1], [0, 0, -1]]), [np.eye(3)[:2]], 200)
    red, green = (np.nonzero(image[..., channel] > 100)[0] for channel in (0, 1))
    assert red.max() < 20 and green.min() > 180
    floor = np.random.default_rng(0).uniform(-1, 1, (40_000, 3)) * [1, 1, 0]
    for height, colour in ((0.05, 0), (-0.05, 1)):
        points = np.vstack([floor + np.array([0, 0, height]), floor])
        (image,) = rasterise(points, [np.eye(3)[:2].repeat(40_000, 0)], 200, FROM_ABOVE)
        assert image[100, 100, :3].argmax() == colour


def test_a_stray_does_not_shrink_the_picture():
    (image,) = rasterise(np.vstack([POINTS, [1e6, 0, 0]]), [np.ones((501, 3))], 200)
    assert (image[..., 3] > 0).mean() > 0.1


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
