"""What decides accuracy on ModelNet40: `dgcnn` at 256 points, with one thing changed at a time.

A fifth of the training clouds is held out and scored. The test split is not read. Run it again to resume.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from timing import header, row

import pointweave as pw
from pointweave import ops

POINTS = 256
USUAL = {"model": "dgcnn", "points": POINTS, "growth": 1, "epochs": 10, "batch_size": 32, "thinning": 1}
COPIES = {
    "whole": lambda points: points,
    "random": lambda points: points[np.random.default_rng(0).permutation(len(points))[:POINTS]],
    "even": lambda points: points[ops.farthest_point_sample(torch.from_numpy(points)[None], POINTS)[0]],
}
CONTROLS = {
    "usual": {},
    "even-points": {"copy": "even"},
    "random-points": {"copy": "random"},
    "papers-augmentation": {"rotation": "none", "stretch": 1.5, "shift": 0.2, "jitter": 0},
    "sgd": {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 1e-4, "clip": 0},
    "normals": {"estimate_normals": True},
    "thinning": {"thinning": 8},
    "another-seed": {"seed": 1},
    "longer": {"epochs": 30},
}


def write_copy(data, folder, choose):
    for number, file in enumerate(sorted(data.glob("*/train/*"))):
        path = folder / file.parent.parent.name / ("train" if number % 5 else "val") / f"{file.stem}.npy"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, choose(pw.read(file).points.astype(np.float32)))


def answers(model, files, **options):
    """Each file's class, and the model's answer."""
    results = model.predict(files, **options)
    return [(file.parent.parent.name, result.label) for file, result in zip(files, results, strict=True)]


def accuracy(pairs):
    return f"{np.mean([truth == answer for truth, answer in pairs]):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="ModelNet40 as CLASS/train/FILE, with Z up")
    parser.add_argument("--controls", nargs="+", choices=CONTROLS, default=list(CONTROLS))
    parser.add_argument("--out", type=Path, default=Path("runs/controls"))
    args = parser.parse_args()

    header("Control", "Held out", "With 4 votes", "Training clouds", "Commonest mistakes")
    for name in args.controls:
        settings = USUAL | CONTROLS[name]
        copy = args.out / "data" / settings.pop("copy", "whole")
        write_copy(args.data, copy, COPIES[copy.name])
        model = pw.train(copy, out=args.out / name, resume=True, progress=False, **settings)
        held_out, learnt = sorted(copy.glob("*/val/*")), sorted(copy.glob("*/train/*"))[::8]
        plain, voted = answers(model, held_out), answers(model, held_out, votes=4)
        mistakes = Counter(f"{truth} as {answer}" for truth, answer in plain if truth != answer).most_common(4)
        listing = ", ".join(f"{mistake} ({count})" for mistake, count in mistakes)
        row(name, accuracy(plain), accuracy(voted), accuracy(answers(model, learnt)), listing)


if __name__ == "__main__":
    main()
