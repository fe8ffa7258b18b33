"""The processor's peak of float32 multiply-adds, and the share of it that our products and `ctnet` reach."""

from functools import partial

import torch
from subjects import make_job, make_network
from timing import best_times, header, row

from pointweave import ops
from pointweave.models import count_flops
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack
from pointweave.ops.cpu.runtime import empty, kernel, lean_kernel, scratch
from pointweave.ops.cpu.simd import LANES, at, on_stack
from pointweave.ops.cpu.threads import launch

CHAINS, STEPS, BATCH = 12, 20_000_000, 16  # So many independent chains keep every unit busy.
PRODUCTS, WIDTH = 300, 256


@lean_kernel
def multiply_add(start, stop, values):
    sums, every = on_stack(CHAINS), at(0, LANES)
    factor = values[start, 0, every]
    for chain in range(CHAINS):
        sums[chain, every] = values[start, chain, every]
    for _ in range(STEPS):
        for chain in range(CHAINS):
            sums[chain, every] = sums[chain, every] * factor + factor
    for chain in range(CHAINS):
        values[start, chain, every] = sums[chain, every]


@kernel
def multiply_in_cache(start, stop, rows, weight):
    panels, out = pack(weight, False), scratch(BLOCK, WIDTH)
    for _ in range(PRODUCTS):
        matmul(rows, panels, out, False, False)


@torch.no_grad()
def main():
    threads, network = torch.get_num_threads(), make_network("pointweave", "ctnet", "classification")
    work = {
        "Registers alone": (
            partial(launch, multiply_add, threads, empty(threads, CHAINS, LANES).zero_()),
            threads * STEPS * CHAINS * LANES,
        ),
        "A product in cache, as within an edge layer": (
            partial(launch, multiply_in_cache, threads, empty(BLOCK, WIDTH).normal_(), empty(WIDTH, WIDTH).normal_()),
            threads * PRODUCTS * BLOCK * WIDTH * WIDTH,
        ),
        "A linear layer of 512 channels": (
            partial(ops.linear, torch.randn(16_384, 512), torch.randn(512, 512)),
            16_384 * 512 * 512,
        ),
        "ctnet, with all its other work": (
            make_job("infer", "pointweave", network, BATCH, 1024, "fp32"),
            BATCH * count_flops(network, 1024),
        ),
    }
    times = best_times({title: job for title, (job, _) in work.items()}, rounds=5)
    rates = {title: 2e-9 * count / times[title] for title, (_, count) in work.items()}
    header("Work", "GFLOP/s", "Share of the peak")
    for title, rate in rates.items():
        row(title, rate, f"{rate / rates['Registers alone']:.0%}")


if __name__ == "__main__":
    main()
