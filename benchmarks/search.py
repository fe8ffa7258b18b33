"""Sampling and neighbour search, in ms a cloud, beside the libraries that do only that. Building a tree counts."""

from functools import partial

import fpsample
import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from timing import best_times, header, row

from pointweave import ops
from pointweave.ops import reference


def sampling(points, count):
    array, heights = points[0].numpy(), [3, 5] if points.shape[1] <= 2048 else [5, 7, 9]
    jobs = {f"fpsample h={h}": partial(fpsample.bucket_fps_kdline_sampling, array, count, h) for h in heights}
    if points.shape[1] <= 2048:
        jobs["fpsample"] = partial(fpsample.fps_sampling, array, count)
        jobs["torch"] = partial(reference.farthest_point_sample, points, count)
    return partial(ops.farthest_point_sample, points, count), jobs


def neighbours(points, k):
    array = points[0].numpy()
    jobs = {
        "cKDTree": lambda: cKDTree(array).query(array, k, workers=-1),
        "pykdtree": lambda: KDTree(array).query(array, k),
    }
    if points.shape[1] <= 2048:
        jobs["torch"] = partial(reference.knn, points, points, k)
    return partial(ops.knn, points, points, k), jobs


def main():
    header("Job", "Points", "pointweave", "Fastest rival", "Ratio")
    for size in 1024, 2048, 100_000, 1_000_000:
        # A rough surface, as scans are.
        directions = np.random.default_rng(0).normal(size=(1, size, 3)).astype(np.float32)
        points = torch.nn.functional.normalize(torch.from_numpy(directions), dim=-1) * torch.tensor([1, 0.6, 0.3])
        points += 0.005 * torch.randn(points.shape)
        counts = [size // 2] if size <= 2048 else [1024, size // 10]
        cases = {f"sample {count:,}": sampling(points, count) for count in counts}
        for title, (ours, rivals) in (cases | {f"k = {k}": neighbours(points, k) for k in (3, 20)}).items():
            times = best_times({"ours": ours} | rivals, rounds=2, seconds=0.2)
            time, rival = times.pop("ours"), min(times, key=times.get)
            row(title, f"{size:,}", 1e3 * time, f"{rival} {1e3 * times[rival]:.4g}", f"{times[rival] / time:.1f}x")


if __name__ == "__main__":
    main()
