"""Pages in headless Chromium."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from pointweave.io import Cloud
from pointweave.report.page import write_report
from pointweave.report.records import Case, FileRow
from pointweave.report.showing import show
from pointweave.tasks.classes import ClassPrediction
from pointweave.tasks.parts import PartPrediction
from pointweave.terminal import printable

# For each canvas, once it is at rest: how many pixels are painted, how many are red, a hash of which, and their box.
PIXELS = """async views => {
  while (views.ariaBusy !== "false") await new Promise(requestAnimationFrame);
  return [...views.querySelectorAll("canvas")].map(canvas => {
    const { width, height } = canvas, copy = new OffscreenCanvas(width, height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const data = copy.getImageData(0, 0, width, height).data, found = { drawn: 0, red: 0, outline: 0 };
    const rows = new Set();
    for (let i = 0; i < data.length; i += 4) {
      if (!data[i + 3]) continue;
      found.drawn++;
      found.red += data[i] > 2 * data[i + 2];
      found.outline = (found.outline * 31 + i) % 1000000007;
      rows.add(Math.floor(i / 4 / width));
    }
    return { ...found, height: rows.size / height };
  });
}"""
ROOF = {
    "Prediction": "building",
    "Truth": "building",
    "Confidence": "62.5%",
    "Intensity": "100",
    "x": "651234.567",
    "y": "6861234.001",
    "z": "48.125",
}


def pixels(within):
    return within.locator(".views").evaluate(PIXELS)


def readout(page):
    words = page.locator(".readout:visible > *").all_inner_texts()
    return dict(zip(words[::2], words[1::2], strict=True))


def middle_of(within):
    box = within.locator("canvas").first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def point_at(page, x, y):
    page.mouse.move(x, y)
    return readout(page)


def drag(page, x, y, right, down, button="left"):
    page.mouse.move(x, y)
    page.mouse.down(button=button)
    page.mouse.move(x + right, y + down)
    page.mouse.up(button=button)


def assert_draws_and_turns(page, plot):
    plot.scroll_into_view_if_needed()
    before = pixels(plot)
    drag(page, *middle_of(plot), 60, 20)
    after = pixels(plot)
    assert min(view["drawn"] for view in before + after) > 1000
    assert np.ptp([view["drawn"] for view in after]) < 0.03 * after[0]["drawn"], "the views turn together"
    assert after[0]["outline"] != before[0]["outline"]


def column(page, name):
    return page.locator(f".files td.{name}").all_inner_texts()


@pytest.fixture(scope="module")
def tile_page(tile):
    show(tile, page := tile.with_suffix(".html"))
    return page


def test_a_tile_opens_as_a_map_and_answers_the_mouse(tile_page, visit):
    page = visit(tile_page)
    (start,) = pixels(page)
    assert start["height"] > 0.9
    assert start["red"] / start["drawn"] == pytest.approx(105 / 10_201, rel=0.35)
    x, y = middle_of(page)
    assert point_at(page, x, y) == ROOF

    metre = 0.94 * page.locator("canvas").bounding_box()["height"] / 100
    corner = x + 8 * metre, y - 7 * metre
    mistake = point_at(page, *corner)
    assert [mistake[name] for name in ("Prediction", "Truth", "x", "y")] == [
        "ground",
        "building",
        "651242.567",
        "6861241.001",
    ]
    for _ in range(3):
        page.mouse.wheel(0, -120)
    assert pixels(page)[0]["red"] > 2 * start["red"]
    assert point_at(page, *corner) == mistake, "it zooms toward the pointer"
    page.mouse.dblclick(*corner)
    drag(page, x, y, 70, -40)
    assert point_at(page, x, y) != ROOF
    assert point_at(page, *corner) == mistake, "it turns about the chosen point"
    drag(page, x, y, -50, 30, "right")
    assert point_at(page, corner[0] - 50, corner[1] + 30) == mistake

    page.click("[name=reset]")
    assert pixels(page) == [start]
    page.click("[name=side]")
    assert pixels(page)[0]["height"] < 0.2


def test_the_legend_counts_hides_and_isolates(tile_page, visit):
    page = visit(tile_page)
    (whole,) = pixels(page)
    assert page.locator(".key").all_inner_texts() == ["right 9,995", "wrong 105", "not scored 101"]
    assert page.locator("option").all_inner_texts() == [
        "Errors",
        "Prediction",
        "Truth",
        "Height",
        "Confidence",
        "Intensity",
    ]
    page.click(".key:has-text('wrong')")
    assert pixels(page)[0]["red"] == 0
    page.get_by_label("Only wrong").click()
    (wrong,) = pixels(page)
    assert 0 < wrong["red"] == wrong["drawn"]
    assert point_at(page, *middle_of(page)) == {}, "a hidden point is not read"

    page.select_option("[name=colouring]", "Intensity")
    assert pixels(page)[0]["drawn"] < whole["drawn"] / 20
    assert page.locator(".legend").first.text_content() == "Intensity51149"
    page.click("[name=all]")
    assert pixels(page)[0]["drawn"] == pytest.approx(whole["drawn"], rel=0.1)  # The view grows as the legend shrinks.
    assert page.locator(".legend").count() == 1


def test_keys_and_fingers_work_on_a_dark_phone(tile_page, visit):
    page = visit(tile_page, width=340, has_touch=True, color_scheme="dark")
    (start,) = pixels(page)
    assert page.locator(".plot").evaluate("plot => plot.scrollWidth") == 340
    assert page.locator(".plot").evaluate("plot => getComputedStyle(plot).backgroundColor") == "rgb(27, 32, 41)"
    x, y = middle_of(page)
    page.touchscreen.tap(x, y)
    assert readout(page) == ROOF

    fingers = page.context.new_cdp_session(page)
    for kind, gaps in (("touchStart", (-20, 20)), ("touchMove", (-40, 40)), ("touchEnd", ())):
        places = [{"x": x + gap, "y": y, "id": finger} for finger, gap in enumerate(gaps)]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": places})
    assert pixels(page)[0]["red"] == pytest.approx(4 * start["red"], rel=0.3)

    def press(*keys):
        for key in keys:
            page.locator(".views").press(key)

    press("r", "Enter")
    assert readout(page) == ROOF
    press("Shift+ArrowLeft", "+", "Enter")
    assert float(readout(page)["x"]) > float(ROOF["x"])
    press("r", "ArrowUp")
    assert pixels(page)[0]["outline"] != start["outline"]
    press("t")
    assert pixels(page) == [start]


def test_coordinates_read_as_the_file_has_them(visit, tmp_path):
    stored = [float(np.float32(0.1234567)), 6861234.123456789, -3e-12]
    show(np.array([stored]), tmp_path / "a.html", up="y")
    page = visit(tmp_path / "a.html", width=400)
    pixels(page)
    assert point_at(page, *middle_of(page)) == {"x": "0.1234567", "y": "6861234.123456789", "z": "-3e-12"}


def test_without_webgl_there_is_a_picture_and_a_sentence(tile_page, visit):
    page = visit(tile_page, script="HTMLCanvasElement.prototype.getContext = () => null")
    expect(page.get_by_text("this browser has no WebGL")).to_be_visible()
    expect(page.locator(".key")).to_have_count(3)
    assert page.locator("img").evaluate("image => image.naturalWidth") > 500
    assert not page.locator(".tools").is_visible()


@pytest.mark.parametrize(("task", "views"), [("classification", 1), ("segmentation", 3)])
def test_views_turn_and_every_name_stays_text(task, views, make_report, odd_names, visit, tmp_path):
    write_report(make_report(task, odd_names, cases=4), tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert_draws_and_turns(page, last := page.locator(".plot").last)
    assert last.locator("canvas").count() == views
    last.get_by_text("Enlarge").click()
    assert last.bounding_box()["height"] == 600
    page.keyboard.press("Escape")
    assert page.locator(".whole").count() == 0

    shown = list(map(printable, odd_names))
    assert page.locator(".matrix tbody th").all_inner_texts() == shown
    assert page.locator(".bars bdi").all_inner_texts() == shown[::-1]
    assert page.locator(".plot h3").all_inner_texts() == shown[:4]
    assert column(page, "file") == shown
    assert page.title() == shown[0]
    assert page.evaluate("[window.ran ?? 0, document.querySelectorAll('script:not([type])').length]") == [0, 1]


@pytest.mark.parametrize("classes", [5, 60])
def test_the_matrix_leads_to_its_files_and_fits_a_phone(classes, make_report, visit, tmp_path):
    write_report(
        make_report("classification", [f"class {n}" for n in range(classes)], cases=1), tmp_path / "report.html"
    )
    page = visit(tmp_path / "report.html", width=360)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    rows = page.locator(".matrix").last.locator("tbody tr")
    assert rows.count() == classes
    assert rows.nth(2).locator("td").all_text_contents() == ["", "", "8", "2"]
    assert rows.last.locator("td").all_text_contents() == ["2", *[""] * (classes - 2), "8"]
    mistake = page.locator(".confusion li").first
    assert mistake.text_content() == "class 0 was taken for class 1 7 clouds, 46.7% of the class"

    rows.nth(2).locator("a").last.click()
    assert (column(page, "file"), page.inner_text("[name=cell]")) == (["class 2"], "class 2 taken for class 3 ✕")
    expect(page.locator(".files")).to_be_in_viewport()
    mistake.locator("a").press("Enter")
    assert column(page, "file") == ["class 0"]
    page.click("[name=cell]")
    assert len(column(page, "file")) == min(classes, 50)


def test_ten_thousand_files_sort_and_filter(make_report, visit, tmp_path):
    files = [
        FileRow(f"scan {n}.ply", None, "ab"[n % 2], (n * 7 + 3) % 10_000 / 10_000, output=f"out/{n}")
        for n in range(10_000)
    ]
    files.append(FileRow.failed("bad.ply", "bad.ply: is cut short"))
    write_report(replace(make_report("classification", "ab", cases=0), scores={}, files=files), tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    assert page.locator(".files th").all_inner_texts() == ["File", "Answer", "Confidence", "Output"]
    assert (column(page, "problem")[0], page.inner_text("output")) == ("is cut short", "1\u201350 of 10,001")
    page.click("th >> text=Confidence")
    assert column(page, "file")[0] == "scan 8571.ply"
    for _ in range(2):
        page.click("th >> text=File")
    page.click("[name=next]")
    assert column(page, "file")[0] == "scan 9949.ply"
    page.fill("[name=filter]", "OUT/123 4.ply")
    assert column(page, "file") == ["scan 1234.ply"]
    page.select_option("[name=which]", "Failed")
    assert page.inner_text("output") == "No file matches"
    page.fill("[name=filter]", "")
    assert column(page, "file") == ["bad.ply"]


def test_errors_are_red_and_the_rest_is_not(make_report, visit, tmp_path):
    report = make_report("segmentation", ["a", "b"], cases=1)
    points, zeros = report.cases[0].points, np.zeros(300, int)
    report.cases[:] = [Case("right", points, zeros, 1, zeros), Case("wrong", points, zeros, 1, zeros + 2)]
    write_report(report, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    shares = []
    for plot in page.locator(".plot").all():
        plot.scroll_into_view_if_needed()
        errors = pixels(plot)[-1]
        shares.append(errors["red"] / errors["drawn"])
    assert shares == [0, 1]
    assert plot.locator(".key").all_inner_texts() == ["unknown to the model 300", "a 300", "wrong 300"]


def test_several_results_draw_in_one_notebook(odd_names, visit, tmp_path):
    points, numbers = np.random.default_rng(0).normal(size=(2048, 3)), np.arange(2048) % len(odd_names)
    whole, parts = Case(odd_names[0], points, np.array(1), 0.9), Case(odd_names[3], points, numbers, 0.9)
    results = [
        ClassPrediction(odd_names[1], 0.9, np.ones(1), case=whole, classes=odd_names),
        PartPrediction(numbers, np.ones(2048), None, Cloud(points), case=parts, classes=odd_names),
    ]
    outputs = [result._repr_html_() for result in results]
    assert max(map(len, [*outputs, show(points)._repr_html_()])) < 200_000
    (tmp_path / "notebook.html").write_text("<!doctype html><meta charset=utf-8>" + "".join(outputs), "utf-8")
    page = visit(tmp_path / "notebook.html", width=500)
    frames = [frame.content_frame for frame in page.locator("iframe").all()]
    for frame in frames:
        frame.owner.scroll_into_view_if_needed()  # The browser pauses frames that are out of sight.
        assert_draws_and_turns(page, frame.locator(".plot"))
    assert frames[0].locator("header dd").all_inner_texts() == ["</script>", "90%"]
    assert frames[1].locator(".key bdi").all_inner_texts() == list(map(printable, odd_names))
