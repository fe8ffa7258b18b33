"""A scene's answers, held in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pointweave.config import Vocabulary
from pointweave.data.samples import point_labels
from pointweave.data.seal import labels_checksum
from pointweave.inference.scenes.blocks import Labeller
from pointweave.inference.scenes.relabelling import Former, Saving, final_labels
from pointweave.inference.scenes.saving import in_chunks, save_scan
from pointweave.inference.scenes.tiles import LabelledTile, Means
from pointweave.io import Cloud
from pointweave.io.scans import Scan
from pointweave.sampling.scenes.tiles import Tile
from pointweave.tasks.results import Prediction

_ANY_JOB = bytes(32)


@dataclass(frozen=True, eq=False)
class ScenePrediction(Prediction):
    labels: np.ndarray  # One for each input row, spelt as in the training files; -1 or "" where a row is no point.
    confidence: np.ndarray
    _scan: Scan = field(repr=False)
    _checksum: np.ndarray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """Taken now, so that labels which a program then corrects are not saved as the model's."""
        object.__setattr__(self, "_checksum", labels_checksum(self.labels))

    def save(self, path: str | Path, *, ids: Mapping[str, int] | None = None, colour: bool = False) -> None:
        """Write the input's points and fields with `labels`, in the format that the suffix names."""
        present, numbers = point_labels(self.labels, len(self.labels))
        names = dict(zip(self.class_labels, self.classes, strict=True))
        labels = (*present, *(label for label in names if label not in present))
        vocabulary = Vocabulary(labels=labels, names=tuple(names.get(label, str(label)) for label in labels))
        saving = Saving(vocabulary, ids=dict(ids or {}), colour=colour)
        job = _ANY_JOB if np.array_equal(labels_checksum(self.labels), self._checksum) else None
        save_scan(Path(path), self._scan, in_chunks(numbers.numpy(), self.confidence), saving, job)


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
            final_labels(given, chunk.numbers, chunk.confidence, saving, scan.name)
            for given, chunk in zip(former, labelled.chunks(), strict=True)
        ]
        case = labelled.case()
    labels, confidence = map(np.concatenate, zip(*parts, strict=True))
    names, own = saving.vocabulary.names, saving.vocabulary.labels
    return ScenePrediction(labels, confidence, scan, case=case, classes=names, class_labels=own)
