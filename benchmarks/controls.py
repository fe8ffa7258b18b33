"""What decides accuracy on ModelNet40, with one thing changed at a time.

A fifth of the training clouds is held out and scored. The test split is not read. Run it again to resume.
"""

import argparse
import csv
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from readings import READINGS
from timing import header, row

import pointweave as pw
from pointweave import ops

PLAIN = {"model": "dgcnn", "growth": 1, "thinning": 1}
USUAL = PLAIN | {"points": 256, "epochs": 10, "batch_size": 32}
SMALL = PLAIN | {"points": 128, "even": True, "epochs": 5, "validation": 0, "per_class": 50}
FEW = {"validation": 0, "per_class": 8}  # The default recipe, on as many clouds as a user may have.
COPIES = {
    "random": lambda points, count: points[np.random.default_rng(0).permutation(len(points))[:count]],
    "even": lambda points, count: points[ops.farthest_point_sample(torch.from_numpy(points)[None], count)[0]],
}
CONTROLS = {
    "usual": USUAL,
    **{f"{kind}-{count}": USUAL | {"copy": kind, "points": count} for count in (128, 256, 512) for kind in COPIES},
    "even-views": USUAL | {"even": True},
    "papers-augmentation": USUAL | {"rotation": "none", "stretch": 1.5, "shift": 0.2, "jitter": 0},
    "sgd": USUAL | {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 1e-4, "clip": 0},
    "normals": USUAL | {"estimate_normals": True},
    "thinning": USUAL | {"thinning": 8},
    "bf16": USUAL | {"precision": "bf16"},
    "longer": USUAL | {"epochs": 30},
    **{name: SMALL | {"model": name} for name in ("dgcnn", "tcenet", *READINGS)},
    **{f"{name}-unturned": SMALL | {"model": name, "rotation": "none"} for name in ("dgcnn", "tcenet")},
    **{f"few-{name}": FEW | {"model": name} for name in ("dgcnn", "ctnet")},
    **{f"few-{name}-even": FEW | {"model": name, "even": True} for name in ("dgcnn", "ctnet")},
}


def write_copy(data, folder, choose):
    for number, file in enumerate(sorted(data.glob("*/train/*"))):
        path = folder / file.parent.parent.name / ("train" if number % 5 else "val") / f"{file.stem}.npy"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, choose(pw.read(file).points.astype(np.float32)))


def first_of_each(copy, count):
    """A folder with only so many training clouds of each class."""
    folder = copy.with_name(f"{copy.name}-{count}")
    for own in copy.glob("*/train"):
        (place := folder / own.relative_to(copy)).mkdir(parents=True, exist_ok=True)
        for file in sorted(own.iterdir())[:count]:
            if not (place / file.name).exists():
                file.copy_into(place)
    return folder


def answers(model, files, **options):
    """Each file's class, and the model's answer."""
    results = model.predict(files, **options)
    return [(file.parent.parent.name, result.label) for file, result in zip(files, results, strict=True)]


def accuracy(pairs):
    return f"{np.mean([truth == answer for truth, answer in pairs]):.1%}"


def last_loss(run):
    *_, last = csv.DictReader((run / "metrics.csv").read_text().splitlines())
    return f"{float(last['loss']):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="ModelNet40 as CLASS/train/FILE, with Z up")
    parser.add_argument("--controls", nargs="+", choices=CONTROLS, default=list(CONTROLS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--votes", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/controls"))
    args = parser.parse_args()

    header("Control", "Seed", "Held out", "Training clouds", "Last loss", "Commonest mistakes")
    for seed, name in product(args.seeds, args.controls):
        settings, run = {"precision": "fp32"} | CONTROLS[name], args.out / f"{name}-{seed}"
        kind = settings.pop("copy", None)
        data = copy = args.out / "data" / (name if kind else "whole")
        write_copy(args.data, copy, partial(COPIES[kind], count=settings["points"]) if kind else np.asarray)
        if count := settings.pop("per_class", None):
            data = first_of_each(copy, count)
        model = pw.train(data, out=run, seed=seed, resume=True, progress=False, **settings)
        held_out = answers(model, sorted(copy.glob("*/val/*")), votes=args.votes)
        learnt = answers(model, sorted(data.glob("*/train/*"))[::8])
        mistakes = Counter(f"{truth} as {answer}" for truth, answer in held_out if truth != answer).most_common(4)
        listing = ", ".join(f"{mistake} ({count})" for mistake, count in mistakes)
        row(name, seed, accuracy(held_out), accuracy(learnt), last_loss(run), listing)


if __name__ == "__main__":
    main()
