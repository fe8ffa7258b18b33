"""Exported files beside the literal networks, both in ONNX Runtime, in ms of CPU time for one cloud on one thread.

Our file does all the work, from raw points to probabilities. The literal one is spared normalising and sampling.
The last column times the file, and then `predict`, on a large cloud.
"""

import argparse
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import psutil
import torch
from subjects import CLASSES, make_network, onnx_of
from timing import header, row

from pointweave.config import ModelCard, Preprocessing, Vocabulary
from pointweave.data.shapes import make_shape
from pointweave.model import model_of
from pointweave.models.checkpoint import Checkpoint, build_network

LARGE = 300_000
SUBJECTS = [
    *(f"{name}:classification" for name in ("ctnet", "tcenet", "dgcnn")),
    *(f"{name}:segmentation" for name in ("ctnet", "tcenet")),
]


def cpu_seconds():
    return sum(psutil.Process().cpu_times()[:4])  # With those of finished children.


def make_model(name, task, points):
    vocabulary = Vocabulary(labels=range(CLASSES), names=map(str, range(CLASSES)))
    card = ModelCard(
        network=name, task=task, vocabulary=vocabulary, preprocessing=Preprocessing(points=points), recipe={}
    )
    return model_of(Checkpoint(card, build_network(card).eval(), np.zeros(0), np.zeros(0)))


def export(model):
    """The file's bytes, and the CPU seconds that it took to write and check."""
    start = cpu_seconds()
    with TemporaryDirectory() as folder:
        model.export(path := Path(folder, "model.onnx"))
        return path.read_bytes(), cpu_seconds() - start


def timer(graph, cloud):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    return timeit.Timer(lambda: session.run(None, {session.get_inputs()[0].name: cloud}), timer=time.process_time)


def over_predict(model, graph):
    """The file's time on a large cloud, over that of `predict`."""
    cloud = make_shape("mug", np.random.default_rng(0), LARGE).points.astype(np.float64)
    timers = timer(graph, cloud[None]), timeit.Timer(lambda: model.predict(cloud), timer=time.process_time)
    exported, own = np.min([[each.timeit(1) for each in timers] for _ in range(6)], 0)
    return f"{exported:.2f} s / {own:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=SUBJECTS)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)

    header("Network", "Task", "pointweave", "Literal", "Ratio", "Export, s", "File, MB", f"{LARGE:,} points")
    cloud = torch.nn.functional.normalize(torch.randn(1, args.points, 3), dim=-1)
    for name, task in (subject.split(":") for subject in args.subjects):
        model = make_model(name, task, args.points)
        graph, seconds = export(model)
        literal = onnx_of(make_network("literal", name, task).eval(), cloud)
        timers = timer(graph, cloud.double().numpy()), timer(literal, cloud.numpy())
        ours, theirs = 1e3 * np.min([[each.timeit(1) for each in timers] for _ in range(args.rounds)], 0)
        costs = f"{seconds:.0f}", f"{len(graph) / 1e6:.0f}"
        row(name, task, ours, theirs, f"{theirs / ours:.2f}x", *costs, over_predict(model, graph))


if __name__ == "__main__":
    main()
