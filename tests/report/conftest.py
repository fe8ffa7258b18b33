import shutil

import laspy
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pointweave.config import ModelCard, Preprocessing, Vocabulary
from pointweave.report.records import Case, FileRow, Report

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture
def odd_names():
    markup = ("<script>window.ran=1</script>", "</script>", "<b>", '"><b x="', "{{ 7*7 }}", "%{x}", "&amp;")
    return (*markup, "=1+1", "[bold]", "$x^$", "_hidden", "椅子 стул كرسي", "lone\udc80")


@pytest.fixture
def make_report():
    """A report with every section, in which each class is sometimes taken for the next."""

    def make(task, names, points=300, cases=12):
        random, size = np.random.default_rng(0), len(names)
        vocabulary = Vocabulary.model_construct(labels=tuple(names), names=tuple(names), categories={})
        card = ModelCard(
            network="ctnet",
            task=task,
            vocabulary=vocabulary,
            preprocessing=Preprocessing(points=64),
            recipe={"label": names[0]},
        )
        metric, table = ("accuracy", "class_accuracy") if task == "classification" else ("instance_miou", "part_iou")
        scores = {
            "count": 10 * size,
            metric: 0.8125,
            table: {name: 1 - place / size for place, name in enumerate(names)},
            "confusion": {name: {name: 8, names[(i + 1) % size]: 2 if i else 7} for i, name in enumerate(names)},
            "robustness": {
                "metric": metric,
                "clean": 0.8,
                "mean": 0.6,
                "scan_mean": 0.5,
                "corruptions": {"drop_patches": [0.6] * 5},
            },
        }
        history = [{"epoch": 1, "loss": 2.0, "seconds": 1}, {"epoch": 2, "loss": 1.0, f"val_{metric}": 0.5}]
        shape = () if task == "classification" else points
        numbers = [np.asarray(random.integers(0, size, shape)) for _ in range(2 * cases)]
        clouds = random.uniform(-0.5, 0.5, (cases, points, 3))
        shown = [Case(names[i % size], clouds[i], numbers[i], 0.7, numbers[-1 - i], 0.3) for i in range(cases)]
        files = [
            FileRow(name, name, name, 0.5, pairs={(i, i): 8, (i, (i + 1) % size): 2}) for i, name in enumerate(names)
        ]
        return Report(names[0], card, names[1], scores, history, shown, files[:250])

    return make


@pytest.fixture(scope="module")
def tile(tmp_path_factory):
    """A predicted LAS tile of 101 m square, with a point each metre.

    It is ground but for a roof of 21 m in the middle. The roof's 5 eastern columns were taken for ground, and the
    tile's southern row was never classified.
    """
    x, y = np.mgrid[-50:51, -50:51].reshape(2, -1)
    roof = (abs(x) <= 10) & (abs(y) <= 10)
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.001] * 3, [650_000, 6_860_000, 0]
    header.add_extra_dims(
        [laspy.ExtraBytesParams("original_classification", "u1"), laspy.ExtraBytesParams("confidence", "f4")]
    )
    las = laspy.LasData(header)
    las.xyz = np.stack([x + 651_234.567, y + 6_861_234.001, 8 * roof + 40.125], axis=1)
    las.classification = np.where(roof & (x <= 5), 6, 2)
    las.original_classification = np.where(y == -50, 0, np.where(roof, 6, 2))
    las.confidence = np.where(roof, 0.625, 0.9)
    las.intensity = 100 + x
    las.write(path := tmp_path_factory.mktemp("tile") / "tile.las")
    return path


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), "--disable-sync"])


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page logs anything, or asks for anything else."""
    contexts, problems = [], []

    def open_page(path, width=540, script="", **options):
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 600}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.add_init_script(script)
        # Chromium says this of any WebGL that it draws in software.
        page.on("console", lambda message: "GPU stall" in message.text or problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
