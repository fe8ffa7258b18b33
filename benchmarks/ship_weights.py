"""Put a ModelNet40 run's model into the package, in half precision, with its test score and its data's terms."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import pointweave as pw
from pointweave.cli.scores import summarise
from pointweave.config.shipped import shipped_models
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.models.checkpoint import read_checkpoint, write_checkpoint

_IN_WORDS = "the same with"


def origin_of(recipe):
    """The runs that this one went on from, in words: their paths would mean nothing to a user."""
    if not recipe["init"] or recipe["init"].startswith(_IN_WORDS):  # A run may go on from shipped weights.
        return recipe["init"]
    earlier = read_checkpoint(recipe["init"]).card.recipe
    settings = [f"{name}={value}" for name, value in earlier.items() if name != "init" and value != recipe.get(name)]
    before = origin_of(earlier)
    return f"{_IN_WORDS} {', '.join(settings)}" + (f"; and before that, {before}" if before else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data")
    args = parser.parse_args()
    trained = read_checkpoint(args.run)
    path = shipped_models()[f"{trained.card.network}-modelnet40"]
    with tempfile.TemporaryDirectory() as folder:  # The run may have started from the file that it replaces.
        rounded = Path(folder) / path.name
        write_checkpoint(trained, rounded, half=True)
        scores = pw.load(rounded).evaluate(args.data)
    card = trained.card.changed(
        recipe=trained.card.recipe | {"init": origin_of(trained.card.recipe)},
        scores=trained.card.scores | {"test": scores},
        terms=BENCHMARKS["modelnet40"].notice,
    )
    write_checkpoint(replace(trained, card=card), path, half=True)
    print(f"{path}: {summarise(scores)}, calibration error {scores['calibration_error']:.3f}")


if __name__ == "__main__":
    main()
