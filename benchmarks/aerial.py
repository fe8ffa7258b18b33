"""Make the shipped `aerial` weights from open French and Dutch tiles.

python benchmarks/aerial.py gather DATA --french FOLDER... --dutch FOLDER...
pointweave train DATA --recipe aerial --out RUN
python benchmarks/aerial.py ship RUN
"""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np

import pointweave
from pointweave.models.checkpoint import read_checkpoint, write_checkpoint

_TREES_OR_OTHER = 30  # The Dutch tiles have both in class 1. This id is free in both surveys.
_LABELS = {
    "ground": [2],
    "vegetation": [5, 3, 4],
    "building": [6],
    "other": [1, 64],
    "vegetation or other": [_TREES_OR_OTHER],
    "unlabelled": [0, 9, 17, 26, 65, 66, 67],
}
_TERMS = "Free for any use. Trained on open data: IGN's LiDAR HD (France) and AHN3 (the Netherlands)."


def gather(data, french, dutch):
    data.mkdir(parents=True)
    (data / "labels.json").write_text(json.dumps(_LABELS))
    for file in (file for folder in french for file in folder.glob("*.laz")):
        shutil.copy(file, data)
    for file in (file for folder in dutch for file in folder.glob("*.laz")):
        las = laspy.read(file)
        las.classification = np.where(np.asarray(las.classification) == 1, _TREES_OR_OTHER, las.classification)
        las.write(data / file.name)


def ship(run):
    trained = read_checkpoint(run)
    card = trained.card.changed(preprocessing=trained.card.preprocessing.changed(either={}), terms=_TERMS)
    path = Path(pointweave.__file__).parent / "models/weights/aerial.safetensors"
    write_checkpoint(replace(trained, card=card), path, half=True)
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["gather", "ship"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--french", type=Path, nargs="*", default=[])
    parser.add_argument("--dutch", type=Path, nargs="*", default=[])
    args = parser.parse_args()
    gather(args.folder, args.french, args.dutch) if args.step == "gather" else ship(args.folder)
