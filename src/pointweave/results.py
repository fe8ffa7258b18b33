"""What a prediction is."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pointweave.data.seal import checksum_of, sealed
from pointweave.errors import PointweaveError
from pointweave.io import Cloud, write
from pointweave.report.records import Case
from pointweave.report.scenes import Scene, case_scene


@dataclass(frozen=True, eq=False, kw_only=True)
class _Drawable:
    case: Case | None = field(default=None, repr=False)  # A few thousand of the points, to draw.
    classes: tuple[str, ...] = field(default=(), repr=False)

    def scene(self) -> Scene:
        """What `pw.show` and a notebook draw."""
        if self.case is None:
            raise PointweaveError("this prediction holds no cloud to draw")
        return case_scene(self.case, self.classes, range(len(self.classes)))

    def _repr_html_(self) -> str | None:
        from pointweave.report.rendering import notebook_frame  # Predicting does not wait for Jinja.

        return None if self.case is None else notebook_frame(self.scene())


@dataclass(frozen=True, eq=False)
class ClassPrediction(_Drawable):
    label: str
    confidence: float
    probabilities: np.ndarray  # In the order of `model.classes`.


@dataclass(frozen=True, eq=False)
class PartPrediction(_Drawable):
    labels: np.ndarray  # One for each input row, spelt as in the training files; -1 or "" where a row is no point.
    confidence: np.ndarray
    category: str | None
    cloud: Cloud = field(repr=False)
    _checksum: np.ndarray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """Taken now, so that labels which a program then corrects are not saved as the model's."""
        object.__setattr__(self, "_checksum", checksum_of(self.labels))

    def save(self, path: str | Path, *, colour: bool = False) -> None:
        """Write the input's points and fields with their labels, in the format that the suffix names."""
        write(path, self.cloud, self.labels, sealed(self.confidence, self._checksum), colour=colour)


Prediction = ClassPrediction | PartPrediction
