"""A training step of every baseline and ablation, in CPU ms a cloud on one thread, beside its literal form."""

import argparse
import time
from itertools import product

import torch
from literal_variants import LITERAL
from subjects import CLASSES
from timing import header, row

import pointweave as pw
from pointweave.models import count_flops

VARIANTS = [
    *((name, {}) for name in ("pointnet", "pointnet2", "dgcnn", "pct")),
    ("pointnet2", {"encoder": "channel"}),
    *(("ctnet", {"branches": branches}) for branches in ("convolution", "transformer", "unbridged")),
    *(("tcenet", {"encoder": encoder}) for encoder in ("graph", "pointwise", "channelwise")),
    *(("tcenet", {"pooling": pooling}) for pooling in ("mean", "sum")),
]
POINTS = 1024


def step_time(network, clouds, rounds):
    """The best of some steps, after one to warm up. The optimiser, alike on both sides, is left out."""
    times = []
    for _ in range(1 + rounds):
        start = time.process_time()
        network.zero_grad()
        network(clouds).square().mean().backward()
        times.append(time.process_time() - start)
    return 1e3 * min(times[1:]) / len(clouds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=LITERAL, default=list(LITERAL))
    parser.add_argument("--tasks", nargs="+", default=["classification", "segmentation"])
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(1)
    clouds = torch.nn.functional.normalize(torch.randn(args.batch, POINTS, 3), dim=-1)

    header("Network", "Task", "Prediction's multiply-adds, G", "pointweave", "Literal", "Speed-up")
    for task, (name, options) in product(args.tasks, VARIANTS):
        if name in args.networks:
            ours = pw.create_model(name, task, num_classes=CLASSES, **options)
            literal = LITERAL[name](task == "segmentation", **options)
            fast, slow = (step_time(network, clouds, args.rounds) for network in (ours, literal))
            title = " ".join([name, *(f"{option}={value}" for option, value in options.items())])
            row(title, task, count_flops(ours, POINTS) / 1e9, fast, slow, f"{slow / fast:.1f}x")


if __name__ == "__main__":
    main()
