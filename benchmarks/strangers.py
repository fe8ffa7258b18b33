"""How many clouds that are no objects a classifier calls unfamiliar: noise, random walks and patches of terrain."""

import argparse

import numpy as np
from timing import header, row

import pointweave as pw

COUNT = 30


def terrain(random, size):
    places = random.uniform(-1, 1, (size, 2))
    waves = random.normal(size=(2, 12)) * np.geomspace(1, 8, 12)
    heights = np.sin(places @ waves + random.uniform(0, 7, 12)) @ np.geomspace(1, 1 / 8, 12)
    return np.c_[places, heights * random.uniform(0.02, 0.15)]


KINDS = {
    "Noise in a cube": lambda random, size: random.random((size, 3)),
    "Gaussian noise": lambda random, size: random.normal(size=(size, 3)),
    "A random walk": lambda random, size: random.normal(size=(size, 3)).cumsum(0),
    "Terrain": terrain,
}


def strangers(kind):
    random = np.random.default_rng(0)
    return [KINDS[kind](random, int(size)) for size in np.geomspace(512, 8192, COUNT)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model = pw.load(parser.parse_args().model)
    header("Cloud", "Unfamiliar", "Of")
    for kind in KINDS:
        row(kind, sum(bool(one.unfamiliar) for one in model.predict(strangers(kind))), COUNT)
