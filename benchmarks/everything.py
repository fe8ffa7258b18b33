"""Each command beside its Python twin, on small and large inputs, in seconds. It uses the models that `demo` leaves."""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import command
from timing import header, row

import pointweave as pw
from pointweave import inspection
from pointweave.data.landscapes import landscape, write_tile
from pointweave.data.shapes import make_shape, write_shapes
from pointweave.io import write

SHORT = {"task": "classification", "model": "dgcnn", "points": 128, "epochs": 1}


def write_inputs(folder, points, files):
    """An object, a folder of objects and a tile."""
    write(folder / "object.ply", pw.Cloud(make_shape("lamp", np.random.default_rng(1), points).points))
    write_shapes(folder / "shapes", {"train": files // 10, "test": files // 10}, points=1500, seed=1)
    write_tile(folder / "tile.laz", *landscape(7, side=(points / 6) ** 0.5))
    return folder / "object.ply", folder / "shapes", folder / "tile.laz"


def jobs(demo, one, data, tile, out):
    """Each title, with the command's arguments and its twin."""
    classes, parts, scene = (demo / name for name in ("classifier", "segmenter", "scene"))
    short = [word for name, value in SHORT.items() for word in (f"--{name}", value)]
    return {
        "inspect an object": (["inspect", one], lambda: inspection.inspect(one)),
        "inspect a folder": (["inspect", data], lambda: inspection.inspect(data)),
        "predict a class": (["predict", classes, one], lambda: pw.load(classes).predict(one)),
        "predict parts": (
            ["predict", parts, one, "--category", "lamp", "--out", out],
            lambda: pw.load(parts).predict(one, category="lamp").save(out / "parts.ply"),
        ),
        "predict a tile": (
            ["predict", scene, tile, "--out", out],
            lambda: list(pw.load(scene).predict_files(tile, out)),
        ),
        "show an object": (["show", one, "--out", out / "a.html"], lambda: pw.show(one, out / "a.html")),
        "eval classes": (["eval", classes, data], lambda: pw.load(classes).evaluate(data)),
        "eval parts": (["eval", parts, data], lambda: pw.load(parts).evaluate(data)),
        "suggest": (["suggest", data / "test", "--model", classes], lambda: pw.suggest(data / "test", model=classes)),
        "train an epoch": (["train", data, "--out", out, *short], lambda: pw.train(data, out=out, **SHORT)),
        "compare two folds": (
            ["compare", data, "--models", "dgcnn", "--folds", 2, "--out", out, *short[:2], *short[4:]],
            lambda: pw.compare(data, models="dgcnn", folds=2, out=out, task="classification", points=128, epochs=1),
        ),
    }


def seconds(job, out):
    """With no earlier output, and nothing in the cache of data."""
    shutil.rmtree(out, ignore_errors=True)
    os.environ["POINTWEAVE_CACHE"] = tempfile.mkdtemp(dir=out.parent)
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder that `pointweave demo` made")
    args = parser.parse_args()
    header("Job", "Points", "Files", "Command", "Python")
    for points, files in (3_000, 40), (2_000_000, 400):
        with tempfile.TemporaryDirectory() as folder:
            inputs, out = write_inputs(Path(folder), points, files), Path(folder, "out")
            for title, (arguments, twin) in jobs(args.demo, *inputs, out).items():
                row(title, f"{points:,}", files, seconds(command(*arguments), out), seconds(twin, out))


if __name__ == "__main__":
    main()
