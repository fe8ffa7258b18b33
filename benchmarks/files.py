"""Time reading, writing and segmenting large files: `python benchmarks/files.py [--points N] [--repeats N]`."""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import pointweave as pw
from pointweave.data.shapes import make_shape, write_shapes
from pointweave.io import Cloud, read, write

IMPORT_TIMER = """
import sys, time, numpy
start = time.perf_counter()
import pointweave.io
pointweave.io.read(sys.argv[1])
print(time.perf_counter() - start)
"""

# A child's peak memory counts that of its parent at the fork, so a small process stands between the two.
COMMAND_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "pointweave", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak)
"""


def survey(count: int) -> np.ndarray:
    """Points to the millimetre, far from the origin."""
    return (np.random.default_rng(0).uniform(0, 50, (count, 3)) + np.array([665_000, 5_648_000, 200])).round(3)


def save(path: Path, points: np.ndarray) -> Path:
    if path.stem == "ascii":
        write(path.with_suffix(".xyz"), Cloud(points))
        properties = "".join(f"property double {axis}\n" for axis in "xyz")
        header = f"ply\nformat ascii 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
        path.write_text(header + path.with_suffix(".xyz").read_text().partition("\n")[2])
    elif path.suffix == ".npy":
        np.save(path, points)
    else:
        write(path, Cloud(points + np.pi * 1e-4 if path.stem == "17_digits" else points))
        if path.stem == "decimal_comma":
            path.write_text(path.read_text().replace(",", ";").replace(".", ","))
        if path.stem == "with_gaps":
            rows = path.read_text().splitlines(keepends=True)
            rows[1::100] = [f"{row}# a comment\n,,\n" for row in rows[1::100]]
            path.write_text("".join(rows))
    return path


def time_large(folder: Path, count: int, repeats: int) -> None:
    points = survey(count)
    random = np.random.default_rng(1)
    labels, confidence = random.integers(0, 50, count), random.random(count)
    print(f"{count:,} points, best of {repeats}\n{'file':20}{'MB':>6}{'read, s':>10}{'write with labels, s':>22}")
    binary = [f"binary{suffix}" for suffix in (".npy", ".ply", ".pcd", ".las", ".laz")]
    text = ["ascii.ply", "plain.xyz", "plain.csv", "decimal_comma.csv", "with_gaps.csv", "17_digits.xyz"]
    for name in binary + text:
        path = save(folder / name, points)
        reading = min(timeit.repeat(partial(read, path), number=1, repeat=repeats))
        label = partial(write, folder / f"labelled{path.suffix}", read(path), labels, confidence)
        writing = min(timeit.repeat(label, number=1, repeat=repeats))
        print(f"{name:20}{path.stat().st_size / 1e6:6.0f}{reading:10.2f}{writing:22.2f}", flush=True)
        for file in folder.iterdir():
            file.unlink()


def time_small(folder: Path) -> None:
    print(f"\n{'file':20}{'points':>6}{'read, ms':>10}{'import and first read, ms':>27}")
    for name, count in [("small.npy", 1024), ("small.ply", 2048), ("small.xyz", 1000)]:
        path = save(folder / name, survey(count))
        reading = np.median(timeit.repeat(partial(read, path), number=1, repeat=200))
        first = min(float(subprocess.check_output([sys.executable, "-c", IMPORT_TIMER, path])) for _ in range(3))
        print(f"{name:20}{count:6}{reading * 1e3:10.2f}{first * 1e3:27.0f}")


def time_segmenting(folder: Path, counts: list[int], repeats: int) -> None:
    """`pointweave predict` with the default segmenter. Start-up is what it takes on a file of 100 points."""
    write_shapes(folder / "shapes", {"train": 2})
    pw.train(folder / "shapes", out=folder / "run", epochs=1, device="cpu", progress=False)

    def predict(count: int) -> tuple[float, float]:
        write(path := folder / "chair.ply", Cloud(make_shape("chair", np.random.default_rng(0), count).points))
        line = [sys.executable, "-c", COMMAND_TIMER, "predict", folder / "run", path, "--category", "chair"]
        line += ["--device", "cpu", "--out", folder, "--overwrite"]
        runs = np.array([subprocess.check_output(line).split() for _ in range(repeats)], float)
        assert len(read(folder / "chair_labelled.ply").labels) == count
        return runs[:, 0].min(), runs[:, 1].max()

    predict(10_000)  # Compiles whatever kernels training did not.
    start_up, _ = predict(100)
    print(f"\nSegmenting a binary PLY and writing it, best of {repeats}; start-up takes {start_up:.2f} s")
    print(f"{'points':>12}{'past start-up, s':>18}{'peak memory, GB':>17}")
    for count in counts:
        seconds, peak = predict(count)
        print(f"{count:12,}{seconds - start_up:18.2f}{peak / 1e9:17.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--segment", type=int, nargs="+", default=[1_000_000, 10_000_000], metavar="POINTS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_large(Path(scratch), options.points, options.repeats)
        time_small(Path(scratch))
        os.environ["POINTWEAVE_CACHE"] = scratch
        time_segmenting(Path(scratch), options.segment, options.repeats)
