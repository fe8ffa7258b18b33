import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pointweave import PointweaveError
from pointweave.report.charts import line_chart
from pointweave.report.page import write_report
from pointweave.report.plots import case_plot
from pointweave.report.records import Case, FileRow


def test_sections_appear_only_where_there_is_data(make_report, tmp_path):
    def sections(report):
        write_report(report, tmp_path / "report.html")
        return re.findall('<section id="(.*?)"', (tmp_path / "report.html").read_text("utf-8"))

    full = make_report("segmentation", ["a", "b"])
    assert sections(full) == ["curves", "confusion", "scores", "files", "cases", "robustness", "model"]
    unscored = [replace(case, truth=None, score=None) for case in full.cases]
    assert sections(replace(full, scores={}, history=[], cases=unscored, files=[])) == ["cases", "model"]
    assert sections(replace(full, scores={}, history=[{"epoch": 1, "loss": float("nan")}], cases=[], files=[])) == [
        "model"
    ]


def test_the_largest_report_is_under_ten_megabytes(make_report, tmp_path):
    names = [f"{number}{'&' * 300}" for number in range(10_000)]
    report = make_report("segmentation", names, points=10_000, cases=14)
    report.files[1:] = []
    for case in report.cases[1:]:  # One cloud with thousands of parts is enough, and slow.
        case.predicted[:] %= 50
        case.truth[:] %= 50
    report.scores["confusion"] |= {name: dict.fromkeys(names[:210], 123_456) for name in names[:210]}
    report.scores["category_miou"] = report.scores["class_accuracy"] = report.scores["part_iou"]
    report.scores["robustness"]["corruptions"] = {name: [0.5] * 20 for name in names[:100]}
    row = dict.fromkeys(["loss", "learning_rate", "val_instance_miou", "val_class_miou"], 0.5)
    report.history[:] = [row | {"epoch": epoch} for epoch in range(20_000)]
    write_report(report, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10_000_000


def test_a_scene_is_thinned_but_counted_whole(monkeypatch):
    monkeypatch.setattr("pointweave.report.records._SCENE_POINTS", 10_000)
    points = np.random.default_rng(0).uniform(0, [100, 100, 5], (50_001, 3))
    points[-1] = np.nan
    truth = (np.arange(50_001) < 20_000).astype(int)
    predicted = truth.copy()
    predicted[[7, 8]] = 2, -1
    case = Case.of_scene("tile", points, predicted, np.full(50_001, 0.5), truth)
    plot = case_plot(case, "abc", [2, 6, 9])
    assert (plot.views, plot.thinning) == (("Errors",), f"Thinned to {len(case.points):,} of 50,000 points")
    assert 10_000 <= len(case.points) <= 10_002
    sizes = {key.name: key.size for key in plot.colourings["Errors"].keys}
    assert sizes == {"right": 49_998, "wrong": 1, "not scored": 1}
    assert FileRow.of(case, "abc").answer == "a 60%, b 40%, c 0%"


def test_a_bad_place_is_named_and_nothing_is_left(make_report, tmp_path):
    (tmp_path / "file").write_text("kept")
    for path in (tmp_path, tmp_path / "file/report.html"):
        with pytest.raises(PointweaveError, match=re.escape(str(path))):
            write_report(make_report("classification", ["a", "b"]), path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("percent", [False, True])
@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [0.3, 0.1 + 0.2], [0.07, 0.93, 0.5], [1e-9, 3e-9]])
def test_a_curve_lies_where_its_axis_says(values, percent):
    chart = line_chart("", "Epoch", {"": list(enumerate(values, 1))}, percent=percent)
    low, high = (
        float(words.rstrip("%")) / (100 if percent else 1) for _, words in (chart.y_ticks[0], chart.y_ticks[-1])
    )
    assert [low + y * (high - low) for _, y, _ in chart.lines[0].points] == pytest.approx(values)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("model", "jinja2 matplotlib"),
        ("report.page report.showing", "matplotlib torch"),
        ("report.pictures", "torch"),
    ],
)
def test_only_what_is_needed_is_imported(modules, unwanted):
    code = "".join(f"import pointweave.{name};" for name in modules.split()) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(unwanted.split()) & set(loaded.split())
