"""Time `pointweave predict` from file to file, with its peak memory, on copies of a LAS or LAZ tile laid side by side.

python benchmarks/scenes.py MODEL TILE --points 8e6 [--shuffle] [predict's options]
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import laspy
import numpy as np
import psutil


def write_copies(tile, path, points, shuffle):
    """With `shuffle`, each stretch of the file has points from all over, in random order."""
    las = laspy.read(tile)
    records, random = las.points.array, np.random.default_rng(0)
    copies = math.ceil(points / len(records))
    columns = math.ceil(math.sqrt(copies))
    first = random.integers(copies, size=len(records)) if shuffle else np.zeros(len(records), int)
    with laspy.open(path, "w", header=las.header) as writer:
        for copy in range(copies):
            order = random.permutation(len(records)) if shuffle else np.arange(len(records))
            moved = records.view(f"V{records.itemsize}")[order].view(records.dtype)
            north, east = np.divmod((first[order] + copy) % copies, columns)
            moved["X"] += east * (np.ptp(records["X"]) + 1)
            moved["Y"] += north * (np.ptp(records["Y"]) + 1)
            writer.write_points(laspy.PackedPointRecord(moved, las.point_format))
    return copies * len(records)


def measure(command):
    """The seconds that it takes, and the most that it and its children have resident at once, in bytes."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return time.perf_counter() - began, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("tile", type=Path)
    parser.add_argument("--points", type=float, default=8e6)
    parser.add_argument("--shuffle", action="store_true")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        count = write_copies(args.tile, path := Path(folder, args.tile.name), args.points, args.shuffle)
        seconds, peak = measure(
            [sys.executable, "-m", "pointweave", "predict", args.model, path, "--out", folder, *options]
        )
    print(f"{count:,} points: {seconds:.1f} s, {count / seconds:,.0f} points a second, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
