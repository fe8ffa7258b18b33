"""Time reading and writing: `python benchmarks/files.py [--points N] [--repeats N]`."""

import argparse
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from pointweave.io import Cloud, read, write

IMPORT_TIMER = """
import sys, time, numpy
start = time.perf_counter()
import pointweave.io
pointweave.io.read(sys.argv[1])
print(time.perf_counter() - start)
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
    return path


def time_large(folder: Path, count: int, repeats: int) -> None:
    points = survey(count)
    random = np.random.default_rng(1)
    labels, confidence = random.integers(0, 50, count), random.random(count)
    print(f"{count:,} points, best of {repeats}\n{'file':20}{'MB':>6}{'read, s':>10}{'write with labels, s':>22}")
    binary = [f"binary{suffix}" for suffix in (".npy", ".ply", ".pcd", ".las", ".laz")]
    for name in [*binary, "ascii.ply", "plain.xyz", "plain.csv", "decimal_comma.csv", "17_digits.xyz"]:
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_large(Path(scratch), options.points, options.repeats)
        time_small(Path(scratch))
