"""What the commands cost around the network, on generated data."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import batched
from pathlib import Path
from unittest.mock import patch

import torch
from timing import best_times, header, row

import pointweave as pw
from pointweave.data.shapes import write_shapes
from pointweave.training.objects.batches import Batches

BATCH = 16


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


command = partial(python, "-m", "pointweave")


def loading_share(data, run, **settings):
    """Train for two epochs, with a clock on the making of batches."""
    real, calls = Batches.draw, []

    def timed(*args):
        start, batch = time.perf_counter(), real(*args)
        calls.append((start, time.perf_counter()))
        return batch

    with patch.object(Batches, "draw", timed):
        pw.train(data, out=run, epochs=2, progress=False, **settings)
    second = calls[len(calls) // 2 :]
    return f"{sum(end - start for start, end in second[:-1]) / (second[-1][0] - second[0][0]):.1%}"


@torch.no_grad()
def predict_and_network(model, files):
    """The seconds of each on as many clouds. They take many turns, as a machine's speed drifts over minutes."""
    model.predict(files[:BATCH])
    predicting = alone = 0
    for some in batched(files, 3 * BATCH):
        predicting += timeit.timeit(partial(model.predict, some), number=1)
        for clouds in torch.randn(len(some), 1024, 3).split(BATCH):
            alone += timeit.timeit(partial(model.network, clouds), number=1)
    return predicting, alone


def main(folder):
    os.environ["POINTWEAVE_CACHE"] = str(folder / "cache")
    data = folder / "shapes"
    write_shapes(data, {"train": 20, "test": 200})
    one = data / "test/mug/mug_000.ply"
    header("Network", "Loading's share of an epoch", "1,000 files, s", "The network alone, s", "Ratio")
    for name in "ctnet", "tcenet", "dgcnn":
        run = folder / name
        share = loading_share(data, run, model=name, task="classification", points=1024, growth=1)
        files, alone = predict_and_network(pw.load(run), sorted(data.glob("test/*/*")))
        row(name, share, files, alone, files / alone)
    print()
    header("Command", "Seconds")
    jobs = {
        "--help": command("--help"),
        "train --help": command("train", "--help"),
        "import torch": python("-c", "import torch"),
        **{f"predict one file, {name}": command("predict", folder / name, one) for name in ("ctnet", "tcenet")},
    }
    for title, seconds in best_times(jobs, rounds=5).items():
        row(title, seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
