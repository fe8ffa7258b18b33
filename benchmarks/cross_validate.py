"""Stratified cross-validation of the default recipe on a folder of classes that has no splits."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from timing import header, row

import pointweave as pw
from pointweave.data.folders import scan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="ctnet")
    parser.add_argument("--folds", type=int, default=5)
    args = parser.parse_args()
    entries = scan(args.data.resolve())
    random.Random(0).shuffle(entries)
    entries.sort(key=lambda entry: entry.group)

    header("Fold", "Right", "Of", "Training, s")
    right = count = 0
    for fold in range(args.folds):
        with tempfile.TemporaryDirectory() as folder:
            for number, entry in enumerate(entries):
                split = "test" if number % args.folds == fold else "train"
                link = Path(folder, "data", split, entry.group, f"{number}{entry.path.suffix}")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(entry.path)
            start = time.perf_counter()
            model = pw.train(Path(folder, "data"), model=args.model, out=Path(folder, "run"), progress=False)
            seconds, scores = time.perf_counter() - start, model.evaluate(Path(folder, "data"), progress=False)
        hits = round(scores["accuracy"] * scores["count"])
        right, count = right + hits, count + scores["count"]
        row(fold + 1, hits, scores["count"], seconds)
    row("All", right, count, f"{right / count:.1%}")


if __name__ == "__main__":
    main()
