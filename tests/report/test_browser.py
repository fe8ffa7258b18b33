"""Pages in headless Chromium."""

import numpy as np
import pytest

from pointweave.io import Cloud
from pointweave.report.page import write_report
from pointweave.report.records import Case
from pointweave.report.showing import show
from pointweave.tasks.classes import ClassPrediction
from pointweave.tasks.parts import PartPrediction
from pointweave.terminal import printable

# For each canvas, once the next frame is drawn: how many pixels are painted, how many are red, and a hash of which.
PIXELS = """async canvases => {
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return canvases.map(canvas => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const data = copy.getImageData(0, 0, canvas.width, canvas.height).data, found = { drawn: 0, red: 0, outline: 0 };
    for (let i = 0; i < data.length; i += 4) {
      if (!data[i + 3]) continue;
      found.drawn++;
      found.red += data[i] > 2 * data[i + 2];
      found.outline = (found.outline * 31 + i) % 1000000007;
    }
    return found;
  });
}"""


def assert_draws_and_turns(page, views):
    views.scroll_into_view_if_needed()
    before, box = views.locator("canvas").evaluate_all(PIXELS), views.bounding_box()
    page.mouse.move(box["x"] + 30, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 90, box["y"] + 80)
    page.mouse.up()
    after = views.locator("canvas").evaluate_all(PIXELS)
    assert min(view["drawn"] for view in before + after) > 1000
    assert len({view["outline"] for view in after}) == 1, "the views turn together"
    assert after[0]["outline"] != before[0]["outline"]


@pytest.mark.parametrize(("task", "canvases"), [("classification", 12), ("segmentation", 36)])
def test_every_view_turns_and_every_name_stays_text(task, canvases, make_report, odd_names, visit, tmp_path):
    write_report(make_report(task, odd_names), tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert page.locator("canvas").count() == canvases
    for views in page.locator(".views").all():
        assert_draws_and_turns(page, views)

    shown = list(map(printable, odd_names))
    assert page.locator(".matrix tbody th").all_inner_texts() == shown
    assert page.locator(".bars bdi").all_inner_texts() == shown[::-1]
    assert page.locator(".plot h3").all_inner_texts() == shown[:12]
    assert page.title() == shown[0]
    assert page.evaluate("[window.ran ?? 0, document.scripts.length]") == [0, 1]


@pytest.mark.parametrize("classes", [5, 200])
def test_the_matrix_holds_the_counts_and_the_page_fits_a_phone(classes, make_report, visit, tmp_path):
    write_report(make_report("classification", [f"class {n}" for n in range(classes)]), tmp_path / "report.html")
    page = visit(tmp_path / "report.html", width=360)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    rows = page.locator(".matrix").last.locator("tbody tr")
    assert rows.count() == classes
    assert rows.nth(2).locator("td").all_text_contents() == ["", "", "8", "2"]
    assert rows.last.locator("td").all_text_contents() == ["2", *[""] * (classes - 2), "8"]
    assert page.locator(".confusion li").first.text_content() == (
        "class 0 was taken for class 1 7 clouds, 46.7% of the class"
    )


def test_errors_are_red_and_the_rest_is_not(make_report, visit, tmp_path):
    report = make_report("segmentation", ["a", "b"], cases=1)
    points, zeros = report.cases[0].points, np.zeros(300, int)
    report.cases[:] = [Case("right", points, zeros, 1, zeros), Case("wrong", points, zeros, 1, zeros + 2)]
    write_report(report, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    right, wrong = page.locator("figure:last-child canvas").evaluate_all(PIXELS)
    assert (right["red"], wrong["red"]) == (0, right["drawn"])
    assert page.locator(".plot .legend").last.inner_text().split("\n") == ["a", "unknown to the model"]


def test_several_results_draw_in_one_notebook(odd_names, visit, tmp_path):
    points, numbers = np.random.default_rng(0).normal(size=(2048, 3)), np.arange(2048) % len(odd_names)
    whole, parts = Case(odd_names[0], points, np.array(1), 0.9), Case(odd_names[3], points, numbers, 0.9)
    results = [
        ClassPrediction(odd_names[1], 0.9, np.ones(1), case=whole, classes=odd_names),
        PartPrediction(numbers, np.ones(2048), None, Cloud(points), case=parts, classes=odd_names),
        show(points),
    ]
    outputs = [result._repr_html_() for result in results]
    assert max(map(len, outputs)) < 50_000
    (tmp_path / "notebook.html").write_text("<!doctype html><meta charset=utf-8>" + "".join(outputs), "utf-8")
    page = visit(tmp_path / "notebook.html")
    frames = [frame.content_frame for frame in page.locator("iframe").all()]
    for frame in frames:
        frame.owner.scroll_into_view_if_needed()  # The browser pauses frames that are out of sight.
        assert_draws_and_turns(page, frame.locator(".views"))
    assert frames[0].locator("dd").all_inner_texts() == ["</script>", "90%"]
    assert frames[1].locator(".legend li").all_inner_texts() == list(map(printable, odd_names))
