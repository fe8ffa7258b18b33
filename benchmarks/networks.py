"""Inference and a training step, in ms a cloud, beside the literal networks on other engines."""

import argparse
from itertools import product

import torch
from subjects import make_job, make_network
from timing import best_times, header, row

ENGINES = {"infer": ["eager", "onnxruntime", "openvino"], "train": ["eager", "compile"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--networks", nargs="+", default=["ctnet", "tcenet", "dgcnn"])
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "bf16"], default=["fp32", "bf16"])
    parser.add_argument("--engines", nargs="+", choices=["eager", "compile", "onnxruntime", "openvino"])
    parser.add_argument("--task", choices=["classification", "segmentation"], default="classification")
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--neighbours", type=int)
    parser.add_argument("--batch", type=int, default=16)
    args = parser.parse_args()

    header("Job", "Network", "pointweave", "at batch 1", "Rivals, at their better batch", "Over the fastest")
    for job, precision, name in product(args.jobs, args.precisions, args.networks):
        torch.compiler.reset()
        rivals = [e for e in args.engines or ENGINES[job] if (e, precision) != ("onnxruntime", "bf16")]
        batches, work = [args.batch, 1] if job == "infer" else [args.batch], {}
        for engine, batch in product(["pointweave", *rivals], batches):
            network = make_network(engine, name, args.task, args.neighbours)
            work[engine, batch] = make_job(job, engine, network, batch, args.points, precision)
        ms = {(engine, batch): 1e3 * seconds / batch for (engine, batch), seconds in best_times(work).items()}
        theirs, ours = {e: min(ms[e, batch] for batch in batches) for e in rivals}, ms["pointweave", args.batch]
        ratio = f"{min(theirs.values()) / ours:.1f}x"
        listing = ", ".join(f"{engine} {time:.0f}" for engine, time in theirs.items())
        row(f"{job} {precision}", name, ours, ms.get(("pointweave", 1), ""), listing, ratio)


if __name__ == "__main__":
    main()
