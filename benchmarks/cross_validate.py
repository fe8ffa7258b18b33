"""Stratified cross-validation on a folder of classes that has no splits."""

import argparse
import random
import tempfile
import time
from collections import Counter
from dataclasses import replace

from timing import header, row

import pointweave as pw
from pointweave.data.dataset import open_dataset


def fold_of(entries, fold, folds, per_class):
    taken = Counter()
    for number, entry in random.Random(fold).sample(list(enumerate(entries)), len(entries)):
        if number % folds == fold:
            yield replace(entry, split="test")
        elif per_class is None or taken[entry.group] < per_class:
            taken[entry.group] += 1
            yield replace(entry, split="train")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--per-class", type=int, help="train on only this many clouds of each class")
    parser.add_argument("settings", nargs="*", help="of pw.train, such as model=tcenet")
    args = parser.parse_intermixed_args()
    settings = {name: int(x) if x.isdigit() else x for name, x in (word.split("=") for word in args.settings)}
    dataset = open_dataset(args.data)
    entries = random.Random(0).sample(dataset.entries, len(dataset.entries))
    entries.sort(key=lambda entry: entry.group)

    header("Fold", "Right", "Of", "Training, s")
    right = count = 0
    for fold in range(args.folds):
        data = replace(dataset, entries=list(fold_of(entries, fold, args.folds, args.per_class)))
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            model = pw.train(data, out=folder, progress=False, **settings)
        seconds, scores = time.perf_counter() - start, model.evaluate(data, progress=False)
        hits = round(scores["accuracy"] * scores["count"])
        right, count = right + hits, count + scores["count"]
        row(fold + 1, hits, scores["count"], seconds)
    row("All", right, count, f"{right / count:.1%}")


if __name__ == "__main__":
    main()
