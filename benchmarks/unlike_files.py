"""How a classifier does on meshes, and on clouds drawn from them that are unlike its training clouds."""

import argparse
from pathlib import Path

import numpy as np
import torch
from timing import header, row

import pointweave as pw
from pointweave.io import sample_surface
from pointweave.ops import farthest_point_sample


def forms_of(mesh):
    dense = sample_surface(mesh, 50_000).points
    some = dense[np.random.default_rng(0).permutation(len(dense))[:1024]]
    even = dense[farthest_point_sample(torch.from_numpy(dense).float()[None], 1024)[0].numpy()]
    return {
        "The mesh": mesh,
        "1,024 random points": some,
        "The same, 1,000 times as large and far away": 1000 * some + [500_000, 5_000_000, 100],
        "1,024 even points": even,
        "50,000 points": dense,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("meshes", type=Path, help="a folder for each class")
    args = parser.parse_args()
    model, files = pw.load(args.model), sorted(args.meshes.glob("*/*.off"))
    forms = [forms_of(pw.read(file)) for file in files]
    header("Given as", "Right", "Of")
    for name in forms[0]:
        answers = model.predict([one[name] for one in forms])
        row(
            name, sum(answer.label == file.parent.name for answer, file in zip(answers, files, strict=True)), len(files)
        )


if __name__ == "__main__":
    main()
