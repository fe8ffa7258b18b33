"""The peak memory of a whole process, in MB, each in a fresh one."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from timing import header, row


def _peak(job, engine, name, task, batch, points):
    from subjects import make_job, make_network

    work = make_job(job, engine, make_network(engine, name, task), batch, points, "fp32")
    for _ in range(3):
        work()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def peak(*case):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_peak, *case).result()


def main():
    header("Training, batch 16, 1,024 points", "pointweave", "torch.compile", "Share")
    for name in "ctnet", "tcenet", "dgcnn":
        ours, theirs = (peak("train", engine, name, "classification", 16, 1024) for engine in ("pointweave", "compile"))
        row(name, ours, theirs, f"{ours / theirs:.2f}")
    print()
    sizes = 1024, 4096, 16_384
    header("Inference, points", *sizes)
    for task, names in {"classification": ["ctnet", "tcenet", "dgcnn"], "segmentation": ["ctnet", "tcenet"]}.items():
        for name in names:
            row(f"{name} {task}", *(peak("infer", "pointweave", name, task, 1, size) for size in sizes))


if __name__ == "__main__":
    main()
