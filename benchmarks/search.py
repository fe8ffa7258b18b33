"""Sampling and neighbour search, in ms a cloud, beside the libraries that do only that. Building a tree counts."""

from functools import partial

import fpsample
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from timing import best_times, figure, header, row

from pointweave import ops
from pointweave.ops import reference


def bucket_sampling(count, height, cloud):
    return fpsample.bucket_fps_kdline_sampling(cloud.numpy(), count, height)


def sampling(size, count):
    jobs = {"pointweave": lambda cloud: ops.farthest_point_sample(cloud[None], count)}
    for height in [3, 5] if size <= 2048 else [5, 7, 9]:
        jobs[f"fpsample h={height}"] = partial(bucket_sampling, count, height)
    if size <= 2048:
        jobs["fpsample"] = lambda cloud: fpsample.fps_sampling(cloud.numpy(), count)
        jobs["torch"] = lambda cloud: reference.farthest_point_sample(cloud[None], count)
    return jobs


def neighbours(size, k):
    jobs = {
        "pointweave": lambda cloud: ops.knn(cloud[None], cloud[None], k),
        "cKDTree": lambda cloud: cKDTree(cloud.numpy()).query(cloud.numpy(), k, workers=-1),
        "pykdtree": lambda cloud: KDTree(cloud.numpy()).query(cloud.numpy(), k),
    }
    if size <= 2048:
        jobs["torch"] = lambda cloud: reference.knn(cloud[None], cloud[None], k)
    return jobs


def one_by_one(job, clouds):
    for cloud in clouds:
        job(cloud)


def main():
    header("Job", "Points", "pointweave", "Fastest rival", "Ratio")
    for size in 1024, 2048, 100_000, 1_000_000:
        # Rough surfaces, as scans are. Small ones vary, or the processor learns a tree's branches by heart.
        directions = torch.nn.functional.normalize(torch.randn(max(32_768 // size, 1), size, 3), dim=-1)
        clouds = directions * torch.tensor([1, 0.6, 0.3]) + 0.005 * torch.randn(directions.shape)
        counts = [size // 2] if size <= 2048 else [1024, size // 10]
        cases = {f"Sample {count:,}": sampling(size, count) for count in counts}
        for title, jobs in (cases | {f"{k} neighbours": neighbours(size, k) for k in (3, 20)}).items():
            times = best_times({name: partial(one_by_one, job, clouds) for name, job in jobs.items()}, seconds=0.1)
            ms = {name: 1e3 * seconds / len(clouds) for name, seconds in times.items()}
            ours, rival = ms.pop("pointweave"), min(ms, key=ms.get)
            row(title, f"{size:,}", ours, f"{rival} {figure(ms[rival])}", f"{ms[rival] / ours:.1f}x")


if __name__ == "__main__":
    main()
