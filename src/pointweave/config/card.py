"""The model card: all that a model file holds besides tensors."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from pointweave.config.settings import FeatureNames, Settings
from pointweave.config.terms import (
    FEATURE_WIDTHS,
    FLOOR_SCALES,
    FORMAT_VERSION,
    MAX_CLASSES,
    MAX_NETWORK_POINTS,
    Axis,
    Label,
    Option,
    Scores,
    TaskName,
)


def _channels_of(features: Iterable[str]) -> list[str]:
    return [f"{name}{i}" for name in features for i in range(FEATURE_WIDTHS[name])]


class Preprocessing(Settings):
    """From a file to the network's input."""

    points: Annotated[int, Field(ge=1, le=MAX_NETWORK_POINTS)]
    up: Axis = "z"
    gltf_up: Axis = "y"
    unit: Annotated[float, Field(gt=0)] | None = None  # Metres per unit of `radius`, if the training files declared it.
    features: FeatureNames = ()
    radius: Annotated[float, Field(gt=0)] | None = None  # The size that becomes 1; None scales each cloud by its own.
    intensity: Annotated[float, Field(gt=0)] = 1.0  # The intensity that becomes 1.
    intensity_levels: tuple[float, float] | None = None  # The least and greatest mean of a training cloud's.
    height: bool = False
    estimate_normals: bool = False
    align: bool = False
    even: bool = False
    detail: bool = False
    keep_strays: bool = False
    las_classes: tuple[int, ...] = ()  # Those of 0, 7 and 18 that count like any other.
    aliases: dict[int, int] = Field(default_factory=dict)  # The label that another counts as; -1 for unlabelled.
    # The rest is for scenes.
    grid: Annotated[float, Field(gt=0)] | None = None  # Metres along the finest cells.
    fields: dict[str, tuple[float, float]] = Field(default_factory=dict)  # Each one's mean and standard deviation.
    either: dict[int, tuple[int, ...]] = Field(default_factory=dict)  # Labels for which several classes are right.

    def up_of(self, declared: str | None) -> str:
        """The axis that points up in a file. Only glTF declares one."""
        return self.gltf_up if declared else self.up

    def units_in(self, unit: float | None) -> float:
        """How many of the model's units make one of a file's. A file that declares none is in the model's."""
        return unit / self.unit if unit and self.unit else 1.0

    @property
    def has_normals(self) -> bool:
        """Whether the network takes any, the files' own or estimated."""
        return self.estimate_normals or "normals" in self.features

    @property
    def file_channels(self) -> list[str]:
        return [*"xyz", *_channels_of(self.features), *(f"field {name}" for name in self.fields)]

    @property
    def columns(self) -> dict[str, slice]:
        """Where each feature and field lies among the channels that follow the coordinates."""
        widths = {name: FEATURE_WIDTHS[name] for name in self.features} | dict.fromkeys(self.fields, 1)
        return {
            name: slice(end - widths[name], end) for name, end in zip(widths, accumulate(widths.values()), strict=True)
        }

    @property
    def channels(self) -> int:
        return len(self.file_channels)

    @property
    def network_channels(self) -> list[str]:
        if self.grid:
            return [*self.file_channels, *(f"floor{radius}" for radius in FLOOR_SCALES)]
        features = ["normals", *self.features] if self.estimate_normals else self.features
        return [*"xyz", *_channels_of(features), *(["height"] if self.height else [])]


class Vocabulary(Settings):
    """What a network's outputs stand for."""

    labels: Annotated[tuple[Label, ...], Field(min_length=1, max_length=MAX_CLASSES)]
    names: tuple[str, ...]
    categories: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # The outputs open to each object category.

    @model_validator(mode="after")
    def _check_categories(self) -> Self:
        if any(not 0 <= part < len(self.labels) for parts in self.categories.values() for part in parts):
            raise ValueError("a category has a part that is no output")
        return self


class ModelCard(Settings):
    """All that a model file holds besides tensors."""

    format_version: int = FORMAT_VERSION
    network: str
    module: str = ""  # Where a user's network was defined. It is only ever shown, never imported.
    options: dict[str, Option] = Field(default_factory=dict)
    task: TaskName
    vocabulary: Vocabulary
    preprocessing: Preprocessing
    label: str | int | None = None  # Where the training files kept their labels, if that had to be said.
    first_rows: bool = False
    temperature: Annotated[float, Field(gt=0)] = 1.0  # The logits are divided by it, to calibrate confidence.
    terms: str = ""  # Of the data that it, or the model that it started from, was trained on.
    recipe: dict[str, Any]  # A record only, so that recipes can change and old files still open.
    scores: Scores = Field(default_factory=dict)
