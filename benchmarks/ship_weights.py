"""Put a ModelNet40 run's model into the package, in half precision, with its test score and its data's terms."""

import argparse
from dataclasses import replace
from pathlib import Path

import pointweave as pw
from pointweave import weights
from pointweave.checkpoint import read_checkpoint, write_checkpoint
from pointweave.cli.scores import summarise
from pointweave.data.benchmarks import BENCHMARKS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data")
    args = parser.parse_args()
    trained = read_checkpoint(args.run)
    path = Path(weights.__file__).with_name(f"{trained.card.network}-modelnet40.safetensors")
    write_checkpoint(trained, path, half=True)
    scores = pw.load(path).evaluate(args.data)  # Of the rounded weights, which are what users get.
    card = trained.card.changed(scores=trained.card.scores | {"test": scores}, terms=BENCHMARKS["modelnet40"].notice)
    write_checkpoint(replace(trained, card=card), path, half=True)
    print(f"{path}: {summarise(scores)}, calibration error {scores['calibration_error']:.3f}")


if __name__ == "__main__":
    main()
