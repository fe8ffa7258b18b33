"""A training step, its peak memory and inference on a GPU, beside the literal networks under torch.compile.

Each case has its own process. They compile at the same time, and then a lock gives each the GPU alone for timing.
"""

import argparse
import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import torch
from literal import Literal
from timing import best_times, header, row

import pointweave as pw
from pointweave import ops
from pointweave.layers import sample_first

CLASSES = 40
RIVAL = "literal-compiled"
ENGINES = [RIVAL, "triton-compiled", "triton-eager", "reference-compiled", "reference-eager"]
CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"


def in_order(clouds):
    return ops.take(clouds, sample_first(clouds))


def make_jobs(name, engine, args):
    torch.manual_seed(0)
    network = pw.create_model(name, num_classes=CLASSES).to(DEVICE)
    clouds = torch.nn.functional.normalize(torch.randn(args.batch, args.points, 3, device=DEVICE), dim=-1)
    clouds, labels = in_order(clouds), torch.arange(args.batch, device=DEVICE) % CLASSES
    forward = network
    if engine == RIVAL:
        forward = Literal(network)
        check_literal(name, clouds[:2])
    if engine.endswith("compiled"):
        forward = torch.compile(forward, fullgraph=True, dynamic=False, backend=args.compiler)
    optimizer = torch.optim.SGD(network.parameters(), 0.001, momentum=0.9, fused=True)
    autocast = torch.autocast(DEVICE, torch.bfloat16, args.precision == "bf16")

    def train():
        with autocast:
            loss = torch.nn.functional.cross_entropy(forward(clouds), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    def infer():
        with torch.no_grad(), autocast:
            return forward(clouds)

    return network, {"train": train, "infer": infer}


@torch.no_grad()
def check_literal(name, clouds):
    network = pw.create_model(name, num_classes=CLASSES).to(DEVICE, torch.float64).eval()
    clouds = in_order(clouds.double())
    torch.testing.assert_close(Literal(network)(clouds), network(clouds))


def finish(job, times):
    """Several in a row, as in real use: the host queues one while the GPU runs another."""
    for _ in range(times):
        result = job()
    if not result.isfinite().all():  # This also waits for the GPU.
        sys.exit("The result is not finite.")


def profile(job, title):
    with torch.profiler.profile() as recording:
        finish(job, 1)
    order = "self_device_time_total" if CUDA else "self_cpu_time_total"
    return f"{title}\n{recording.key_averages().table(order, row_limit=15, max_name_column_width=60)}\n"


def measure(name, engine, args):
    """Prints a line of JSON for each job, so that a later failure loses nothing."""
    with Path(args.lock).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        signal.alarm(args.seconds * 3 // 4)  # Ends this process, so that a slow compiler cannot hold up the others.
        network, jobs = make_jobs(name, engine, args)
        for kind, job in jobs.items():
            network.train(kind == "train")
            finish(job, 2)
            torch.cuda.empty_cache()
        signal.alarm(0)
        fcntl.flock(lock, fcntl.LOCK_EX)
        for kind, job in jobs.items():
            network.train(kind == "train")
            if CUDA:
                torch.cuda.reset_peak_memory_stats()
            seconds = best_times({kind: partial(finish, job, args.run)}, rounds=1, seconds=0.1 * args.run)[kind]
            memory = torch.cuda.max_memory_allocated() / 2**20 if CUDA else float("nan")
            print(json.dumps({kind: 1e3 * seconds / args.run, f"{kind} memory": memory}), flush=True)
        if engine.startswith("triton"):
            network.train()
            with (args.out / "profile.txt").open("a") as file:
                file.write(profile(jobs["train"], f"A training step of {name}, {engine}"))


def run_case(case, lock, deadline):
    name, engine = case
    command = [sys.executable, *sys.argv, "--lock", lock, "--case", name, engine]
    environment = os.environ | {"POINTWEAVE_BACKEND": "triton" if engine.startswith("triton") else "reference"}
    with tempfile.TemporaryFile("w+") as output:
        try:
            status = subprocess.run(command, env=environment, stdout=output, timeout=deadline - time.time()).returncode
        except subprocess.TimeoutExpired:
            status = -signal.SIGALRM
        if status:
            print(f"{name}, {engine}: {'out of time' if status == -signal.SIGALRM else 'failed'}", flush=True)
        output.seek(0)
        return {
            key: value for line in output if line.startswith("{") for key, value in json.loads(line).items()
        }, status


def report(results):
    titles = "Step, ms", "Peak, MB", "Inference, ms", "Step's speed-up", "Share of memory", "Inference's speed-up"
    header("Network", "Engine", *titles)
    for name, engine in results:
        ours, theirs = (
            [results.get((name, e), {}).get(key, float("nan")) for key in ("train", "train memory", "infer")]
            for e in (engine, RIVAL)
        )
        row(name, engine, *ours, theirs[0] / ours[0], ours[1] / theirs[1], theirs[2] / ours[2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", default=["ctnet", "tcenet"])
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="bf16")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--run", type=int, default=5, help="calls in a row for each timing")
    parser.add_argument("--compiler", default="inductor")
    parser.add_argument("--seconds", type=int, default=600, help="then report what there is")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="the folder for profile.txt")
    parser.add_argument("--lock", help=argparse.SUPPRESS)
    parser.add_argument("--case", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.case:
        return measure(*args.case, args)

    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "profile.txt").write_text("")
    cases = [(name, engine) for engine, name in product(args.engines, args.networks)]
    at_once = max(torch.cuda.get_device_properties(0).total_memory // (7 << 30), 1) if CUDA else 1
    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(at_once) as pool:
        work = partial(run_case, lock=lock.name, deadline=time.time() + args.seconds)
        figures, statuses = zip(*pool.map(work, cases), strict=True)
    print(f"{torch.cuda.get_device_name() if CUDA else 'No GPU: these figures mean nothing'}.")
    print(f"Batches of {args.batch} clouds of {args.points} points, {args.precision}, compiled by {args.compiler}.\n")
    report(dict(sorted(zip(cases, figures, strict=True))))
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
