"""Cross-validate the default classifier on a folder of classes: on thinned clouds, with one class left out, or from
few examples.

The runs stay in --out, and the same command resumes them.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from timing import header, row

import pointweave as pw

FOLDS = 5
FEW, DRAWS = 5, 2  # Examples of each class, and how often they are drawn.
_UNTRAINED = {"model": "pointnet", "epochs": 1}  # Strangeness does not depend on the network.


def read_folder(folder):
    """The clouds, their classes, and their folds."""
    files = sorted(folder.glob("*/*.*"))
    labels = np.array([file.parent.name for file in files])
    order = np.lexsort([np.random.default_rng(0).random(len(files)), labels])
    return [pw.read(file).points for file in files], labels, order.argsort() % FOLDS


def chosen(clouds, mask):
    return [clouds[i] for i in np.flatnonzero(mask)]


def train(clouds, labels, mask, out, options):
    return pw.train(pw.dataset(chosen(clouds, mask), labels[mask]), out=out, resume=True, progress=False, **options)


def in_rings(points, random):
    """The 128 points that lie nearest to eight level planes."""
    return points[np.abs((8 * (points[:, 2] - points[:, 2].min()) / np.ptp(points[:, 2])) % 1 - 0.5).argsort()[:128]]


def thinned(clouds, labels, folds, out, options):
    forms = {"All": lambda points, _: points, "128 in rings": in_rings}
    forms |= {str(n): lambda points, random, n=n: random.permutation(points)[:n] for n in (256, 128, 64)}
    right, flagged = dict.fromkeys(forms, 0), dict.fromkeys(forms, 0)
    random = np.random.default_rng(0)
    for fold in range(FOLDS):
        model = train(clouds, labels, folds != fold, out / f"fold-{fold}", options)
        for name, form in forms.items():
            answers = model.predict([form(points, random) for points in chosen(clouds, folds == fold)])
            right[name] += int((labels[folds == fold] == [one.label for one in answers]).sum())
            flagged[name] += sum(bool(one.unfamiliar) for one in answers)
    header("Points", "Right", "Unfamiliar", "Of")
    for name in forms:
        row(name, right[name], flagged[name], len(clouds))


def few(clouds, labels, _, out, options):
    header("Draw", "Right", "Of")
    for seed in range(DRAWS):
        random, is_chosen = np.random.default_rng(seed), np.zeros(len(clouds), bool)
        for name in np.unique(labels):
            is_chosen[random.choice(np.flatnonzero(labels == name), FEW, replace=False)] = True
        answers = train(clouds, labels, is_chosen, out / f"few-{seed}", options).predict(chosen(clouds, ~is_chosen))
        row(seed, int((labels[~is_chosen] == [one.label for one in answers]).sum()), len(answers))


def area_under_curve(known, unknown):
    differences = np.subtract.outer(unknown, known)
    return float((np.sign(differences).mean() + 1) / 2)


def left_out(clouds, labels, folds, out, options):
    header("Left out", "AUROC", "Flagged", "Of the known")
    for fold, name in enumerate(np.unique(labels)):
        is_known, is_held = labels != name, folds == fold % FOLDS
        model = train(clouds, labels, is_known & ~is_held, out / f"without-{name}", _UNTRAINED | options)
        answers = [model.predict(chosen(clouds, mask)) for mask in (is_known & is_held, ~is_known)]
        row(
            name,
            area_under_curve(*([one.strangeness for one in own] for own in answers)),
            *(f"{sum(one.unfamiliar for one in own)} of {len(own)}" for own in reversed(answers)),
        )


TRIALS = {"thinned": thinned, "left-out": left_out, "few": few}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=TRIALS)
    parser.add_argument("data", type=Path, help="a folder of clouds for each class")
    parser.add_argument("--out", type=Path, default=Path("runs/folds"))
    parser.add_argument("--options", type=json.loads, default={}, help="train's, as JSON")
    args = parser.parse_args()
    TRIALS[args.trial](*read_folder(args.data), args.out, args.options)
