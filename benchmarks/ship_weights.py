"""Put a ModelNet40 run's model into the package, in half precision, with its test score and its data's terms."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import pointweave as pw
from pointweave.cli.scores import summarise
from pointweave.config.shipped import WEIGHTS
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.models.checkpoint import read_checkpoint, write_checkpoint


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["modelnet40", "ctnet-modelnet40", "tcenet-modelnet40"])
    parser.add_argument("run")
    parser.add_argument("data")
    args = parser.parse_args()
    trained = read_checkpoint(args.run)
    path = WEIGHTS / f"{args.name}.safetensors"
    with tempfile.TemporaryDirectory() as folder:  # The run may have started from the file that it replaces.
        rounded = Path(folder) / path.name
        write_checkpoint(trained, rounded, half=True)
        scores = pw.load(rounded).evaluate(args.data)
    card = trained.card.changed(scores=trained.card.scores | {"test": scores}, terms=BENCHMARKS["modelnet40"].notice)
    write_checkpoint(replace(trained, card=card), path, half=True)
    print(f"{path}: {summarise(scores)}, calibration error {scores['calibration_error']:.3f}")


if __name__ == "__main__":
    main()
