"""A scene's answers, held in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pointweave.inference.scenes.blocks import Labeller
from pointweave.inference.scenes.saving import Former, Saving, final_labels, in_chunks, save_scan
from pointweave.inference.scenes.tiles import LabelledTile, Means
from pointweave.io import Cloud
from pointweave.io.scans import Scan
from pointweave.sampling.scenes.tiles import Tile
from pointweave.tasks.results import Prediction


@dataclass(frozen=True, eq=False)
class ScenePrediction(Prediction):
    labels: np.ndarray  # One for each input row, spelt as in the training files; -1 or "" where a row is no point.
    confidence: np.ndarray
    _numbers: np.ndarray = field(repr=False)
    _scan: Scan = field(repr=False)
    _saving: Saving = field(repr=False)

    def save(self, path: str | Path, *, colour: bool = False) -> None:
        """Write the input's points and fields with the model's answers, in the format that the suffix names."""
        answers = in_chunks(self._numbers, self.confidence)
        save_scan(Path(path), self._scan, answers, replace(self._saving, colour=colour))


def predict_tile(
    tile: Tile, rims: list[np.ndarray], labeller: Labeller, saving: Saving, means: Means
) -> ScenePrediction:
    scan = tile.scan
    former = []

    def clouds() -> Iterator[Cloud]:
        for cloud in scan.chunks(means.threads):
            former.append(Former.of(cloud))
            yield cloud

    with LabelledTile(tile, labeller, means) as labelled:
        labelled.read(clouds())
        labelled.label(rims)
        parts = [
            (*final_labels(given, chunk.numbers, chunk.confidence, saving, scan.name), chunk.numbers)
            for given, chunk in zip(former, labelled.chunks(), strict=True)
        ]
        case = labelled.case()
    labels, confidence, numbers = map(np.concatenate, zip(*parts, strict=True))
    names, own = saving.vocabulary.names, saving.vocabulary.labels
    return ScenePrediction(labels, confidence, numbers, scan, saving, case=case, classes=names, class_labels=own)
