"""How `suggest` does beside random choice, over ten seeds, on a data set of classes.

Each seed holds out a third of the clouds. Each gets the class of the nearest chosen one, in `embed`'s features.
It also spoils a twentieth of all labels, and counts how many of those are among as many suggestions.
"""

import argparse

import numpy as np
from timing import header, row

import pointweave as pw
from pointweave.data.dataset import open_dataset
from pointweave.suggestion.choosing import doubtful, representatives


def trial(features, labels, random):
    classes = np.unique(labels)
    held, pool = np.split(random.permutation(len(labels)), [len(labels) // 3])
    offsets = features - features[pool].mean(0)
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)

    def accuracy(chosen):
        return (labels[chosen][(offsets[held] @ offsets[chosen].T).argmax(1)] == labels[held]).mean()

    picks = pool[[place for place, _ in representatives(features[pool], 0, 2 * len(classes))]]
    noisy, spoilt = labels.copy(), random.choice(len(labels), len(labels) // 20, replace=False)
    noisy[spoilt] = [random.choice(classes[classes != label]) for label in labels[spoilt]]
    found = [place for place, _ in doubtful(features, list(noisy))[: len(spoilt)]]
    return accuracy(picks), accuracy(random.choice(pool, len(picks), replace=False)), np.isin(spoilt, found).mean()


def report(features, labels):
    scores = 100 * np.array([trial(features, labels, np.random.default_rng(seed)) for seed in range(10)])
    header("Accuracy from the suggested, %", "From random ones, %", "Spoilt labels found, %", "Seeds won")
    row(*scores.mean(0), (scores[:, 0] > scores[:, 1]).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    entries, model = open_dataset(parser.parse_args().data).entries, pw.load("modelnet40")
    report(
        np.array([model.embed(entry.read()).shape for entry in entries]), np.array([entry.group for entry in entries])
    )
