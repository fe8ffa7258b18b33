"""Sampling and neighbour search, in ms a cloud, beside the libraries that do only that. Building a tree counts.

With OMP_NUM_THREADS=1 every library has one thread, and the times are CPU times, which other programs disturb less.
"""

import time
from functools import partial

import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from timing import best_times, figure, header, row
from torch.nn.utils.rnn import pad_sequence

from pointweave import ops
from pointweave.ops import reference

try:
    import fpsample
except ModuleNotFoundError:  # It needs a C++ compiler.
    fpsample = None

THREADS = torch.get_num_threads()
TREES = {
    "cKDTree": lambda points: partial(cKDTree(points.numpy()).query, workers=THREADS),
    "pykdtree": lambda points: KDTree(points.numpy()).query,
}


def surfaces(count, size):
    """Rough surfaces, as scans are."""
    directions = torch.nn.functional.normalize(torch.randn(count, size, 3), dim=-1)
    return directions * torch.tensor([1, 0.6, 0.3]) + 0.005 * torch.randn(directions.shape)


def radius_of_16(cloud):
    """The radius of a ball that typically holds 16 points."""
    distances, _ = TREES["pykdtree"](cloud)(cloud[:200].numpy(), 16)
    return float(np.median(distances[:, -1]))


def bucket_sampling(count, height, cloud):
    return fpsample.bucket_fps_kdline_sampling(cloud.numpy(), count, height)


def sampling(size, count):
    jobs = {"pointweave": lambda cloud: ops.farthest_point_sample(cloud[None], count)}
    if size <= 2048:
        jobs["torch"] = lambda cloud: reference.farthest_point_sample(cloud[None], count)
    if fpsample:
        for height in [3, 5] if size <= 2048 else [5, 7, 9]:
            jobs[f"fpsample h={height}"] = partial(bucket_sampling, count, height)
        if size <= 2048:
            jobs["fpsample"] = lambda cloud: fpsample.fps_sampling(cloud.numpy(), count)
    return jobs


def tree_searches(k, **options):
    def search(tree, cloud):
        return tree(cloud)(cloud.numpy(), k, **options)

    return {name: partial(search, tree) for name, tree in TREES.items()}


def neighbours(size, k):
    jobs = {"pointweave": lambda cloud: ops.knn(cloud[None], cloud[None], k)} | tree_searches(k)
    if size <= 2048:
        jobs["torch"] = lambda cloud: reference.knn(cloud[None], cloud[None], k)
    return jobs


def balls(radius):
    jobs = {"pointweave": lambda cloud: ops.ball_query(cloud[None], cloud[None], radius, 32)}
    return jobs | tree_searches(32, distance_upper_bound=radius)


def unique_voxels(size, cloud):
    """With one integer key a voxel, since `unique` is much slower over rows."""
    axes = np.ascontiguousarray(cloud.numpy().T, np.float64)
    cells = np.floor(axes / size).astype(np.int64)
    cells -= cells.min(1, keepdims=True)
    keys = np.ravel_multi_index(cells, cells.max(1) + 1)
    _, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(indices, axis) / counts for axis in axes], 1), counts, indices


def grids(size):
    return {"pointweave": lambda cloud: ops.grid_subsample(cloud[None], size), "NumPy": partial(unique_voxels, size)}


def tree_interpolation(tree, features, cloud):
    distances, indices = tree(cloud[: len(cloud) // 4])(cloud.numpy(), 3)
    weights = 1 / np.maximum(distances.astype(np.float32) ** 2, reference.NEAREST)
    return ((weights / weights.sum(1, keepdims=True))[:, None] @ features.numpy()[indices])[:, 0]


def one_by_one(job, clouds):
    for cloud in clouds:
        job(cloud)


def over(clouds, jobs):
    return {name: partial(one_by_one, job, clouds) for name, job in jobs.items()}


def unequal_cases(clouds):
    """One padded batch for pointweave; the rivals take the clouds in turn."""
    batch, lengths = pad_sequence(clouds, batch_first=True), torch.tensor([len(cloud) for cloud in clouds])
    radius = radius_of_16(clouds[len(clouds) // 2])
    coarse = batch[:, : batch.shape[1] // 4]
    features = torch.randn(*coarse.shape[:2], 64)
    both = {"lengths": lengths, "query_lengths": lengths}
    interpolations = {name: partial(tree_interpolation, tree, features[0]) for name, tree in TREES.items()}
    cases = {
        "Sample 256": (sampling(2048, 256), partial(ops.farthest_point_sample, batch, 256, lengths=lengths)),
        "20 neighbours": (tree_searches(20), partial(ops.knn, batch, batch, 20, **both)),
        "Ball query": (balls(radius), partial(ops.ball_query, batch, batch, radius, 32, **both)),
        "Grid": (grids(radius), partial(ops.grid_subsample, batch, radius, lengths=lengths)),
        "Interpolate": (
            interpolations,
            partial(ops.interpolate, features, coarse, batch, lengths=lengths // 4, fine_lengths=lengths),
        ),
    }
    return {title: over(clouds, rivals) | {"pointweave": ours} for title, (rivals, ours) in cases.items()}


def best_cpu_times(jobs):
    """The jobs take three turns each. A quick one repeats for 0.1 s."""
    best = dict.fromkeys(jobs, float("inf"))
    for name, job in 3 * list(jobs.items()):
        until = time.process_time() + 0.1
        while (start := time.process_time()) < until:
            job()
            best[name] = min(best[name], time.process_time() - start)
    return best


def report(title, points, jobs, clouds):
    times = best_cpu_times(jobs) if THREADS == 1 else best_times(jobs, seconds=0.1)
    ms = {name: 1e3 * seconds / len(clouds) for name, seconds in times.items()}
    ours = ms.pop("pointweave")
    rivals = [f"{name} {figure(ms[name])} ({ms[name] / ours:.1f}x)" for name in sorted(ms, key=ms.get)]
    row(title, points, ours, ", ".join(rivals))


def main():
    torch.manual_seed(0)
    header("Job", "Points", "pointweave", "Rivals, fastest first (speed-up)")
    for size in 1024, 2048, 100_000, 1_000_000:
        # Small clouds vary, or the processor learns a tree's branches by heart.
        clouds = surfaces(max(32_768 // size, 1), size)
        radius = radius_of_16(clouds[0])
        counts = [size // 2] if size <= 2048 else [1024, size // 10]
        cases = {f"Sample {count:,}": sampling(size, count) for count in counts}
        cases |= {f"{k} neighbours": neighbours(size, k) for k in (3, 20)}
        cases |= {"Ball query": balls(radius), "Grid": grids(radius)}
        for title, jobs in cases.items():
            report(title, f"{size:,}", over(clouds, jobs), clouds)
    clouds = [surfaces(1, size)[0] for size in np.linspace(256, 2048, 32, dtype=int)]
    for title, jobs in unequal_cases(clouds).items():
        report(title, "256 to 2,048", jobs, clouds)


if __name__ == "__main__":
    main()
