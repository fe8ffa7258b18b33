"""Prediction and training while another program keeps one core busy, in seconds, beside the same on one thread."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from timing import best_times, header, row

import pointweave as pw
from pointweave.data.shapes import write_shapes


def on_threads(count, job):
    def run():
        torch.set_num_threads(count)
        job()

    return run


def main(folder):
    write_shapes(data := folder / "shapes", {"train": 4})
    settings = {"task": "classification", "epochs": 2, "points": 256, "validation": 0, "progress": False}
    model = pw.train(data, out=folder / "run", **settings)
    clouds = torch.randn(8, 512, 3)
    jobs = {
        "predict": lambda: model.predict(sorted(data.rglob("*.ply"))),
        "train": lambda: pw.train(data, out=folder / "run", overwrite=True, **settings),
        "a network, called directly": torch.no_grad()(lambda: model.network(clouds)),
    }
    counts = torch.get_num_threads(), 1
    header("Job", "By default", "On one thread", "Ratio")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            for title, job in jobs.items():
                usual, alone = best_times({count: on_threads(count, job) for count in counts}).values()
                row(title, usual, alone, usual / alone)
        finally:
            other.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
