"""The manual's examples, run page by page in a folder of generated shapes, on a tiny budget."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

import pointweave as pw
from pointweave import cli, io
from pointweave.data.landscapes import landscape, write_landscapes, write_tile
from pointweave.models import registry
from pointweave.training import cost
from pointweave.training.objects import resolving, survey
from pointweave.training.scenes import plan as scene_plan
from pointweave.training.scenes import survey as scene_survey

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)
# Commands that take long, start processes, or name their data in capitals are only parsed. Other tests run their like.
ONLY_PARSED = re.compile(r"^(demo|compare|reproduce \S)|--devices|--scheduler|[A-Z]{4,}")


@pytest.fixture
def folder(tmp_path, monkeypatch, shapes, classifier, segmenter):
    """With the files and runs that the examples name."""
    for file in shapes.rglob("*.ply"):
        (copy := tmp_path / "scans" / file.relative_to(shapes)).parent.mkdir(parents=True, exist_ok=True)
        header, body = file.read_bytes().split(b"end_header", 1)
        copy.write_bytes(header.replace(b"label", b"piece") + b"end_header" + body)  # So the folders are classes.
    shutil.copytree(tmp_path / "scans/test", tmp_path / "new_scans")
    shutil.copytree(classifier, tmp_path / "runs/first")
    shutil.copytree(segmenter, tmp_path / "runs/parts")
    (tmp_path / "predictions").mkdir()
    chair = pw.read(shapes / "test/chair/chair_000.ply")
    for name in "new.ply", "chair.ply", "scan.las", "predictions/chair_labelled.ply":
        io.write(tmp_path / name, chair, chair.labels, chair.labels * 0.0)
    trimesh.creation.box().export(tmp_path / "part.stl")
    trimesh.creation.box().export(tmp_path / "chair.off")
    np.savetxt(tmp_path / "table.txt", np.c_[chair.points, chair.points, chair.labels])
    (tmp_path / "modelnet40").symlink_to(tmp_path / "scans")
    for seed, name in enumerate(["tiles/train/a.laz", "tiles/test/b.laz", "survey/c.laz", "tile.laz"]):
        points, classes = landscape(seed, side=48, density=3)
        write_tile(tmp_path / name, points + 100 * seed, classes)
    shutil.copytree(shapes, tmp_path / "pointweave-demo/shapes")
    write_landscapes(tmp_path / "pointweave-demo/survey", side=32)
    trees = np.concatenate([pw.read(file).points + 5 * n for n, file in enumerate(sorted(shapes.glob("test/*/*")))])
    io.write(tmp_path / "plot.laz", pw.Cloud(trees, fields={"treeID": np.arange(len(trees)) // 300}))
    (tmp_path / "species.csv").write_text("id,species\n" + "".join(f"{n},kind {n // 3}\n" for n in range(15)))
    monkeypatch.setattr(scene_plan, "_MOST_EPOCHS", 1)
    monkeypatch.setattr(scene_survey, "_DEFAULT_POINTS", 512)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_USERS_NETWORKS", {})
    monkeypatch.setattr(resolving, "_MOST_EPOCHS", 1)
    monkeypatch.setattr(cost.Timing, "seconds", lambda self, epochs: 100.0 * epochs)
    monkeypatch.setattr(survey, "_DEFAULT_POINTS", 32)


def commands_in(code):
    return re.findall(r"^pointweave (.*)", code.replace("\\\n", ""), re.MULTILINE)


def pages_with_examples():
    """Tracing a network is most of a page's time, so those that export are slow."""
    return [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * ("\npointweave export" in text))
        for page in PAGES
        if EXAMPLE.search(text := page.read_text())
    ]


def test_commands_parse():
    examples = [code for page in PAGES for _, code in EXAMPLE.findall(page.read_text())]
    commands = [command for code in examples for command in commands_in(code)]
    assert len(commands) > 30
    for command in commands:
        cli.app.parse_args(shlex.split(command, comments=True), exit_on_error=False)


@pytest.mark.parametrize("page", pages_with_examples())
def test_examples_run(page, folder):
    names = {"pw": pw, "model": pw.load("runs/first")}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        for command in commands_in(code):
            if not ONLY_PARSED.search(command):
                assert cli.main(shlex.split(command, comments=True)) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
