"""The recipe and the model card: frozen, validated, and free of torch."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pointweave.errors import PointweaveError, blaming

FORMAT_VERSION = 1
MAX_CLASSES = 10_000
MAX_NETWORK_POINTS = 65_536

TaskName = Literal["classification", "segmentation"]
Axis = Literal["x", "y", "z"]
Precision = Literal["fp32", "bf16"]
Label = int | str  # As it stands in users' files.
Scores = dict[str, Any]

FEATURE_WIDTHS = {"normals": 3, "colour": 3, "intensity": 1}  # In the order of the network's channels.


def _parse_features(value: Any) -> tuple[str, ...]:
    words = ",".join([value] if isinstance(value, str) else map(str, value)).lower().replace("color", "colour")
    named = set(words.replace(",", " ").split())
    if unknown := named - FEATURE_WIDTHS.keys():
        raise ValueError(f"{min(unknown)!r} is none of {', '.join(FEATURE_WIDTHS)}")
    return tuple(name for name in FEATURE_WIDTHS if name in named)


Features = Annotated[tuple[str, ...], BeforeValidator(_parse_features)]


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint, as one line."""
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return f"there is no setting called {name!r}"
    problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    given = "" if first["type"] in ("missing", "value_error") else f", not {first['input']!r:.60}"
    return f"{name}: {problem}{given}"


class _Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def of(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise PointweaveError(explain(error)) from None

    def changed(self, **values: Any) -> Self:
        return self.of(**dict(self) | values)


class Recipe(_Settings):
    """Everything that decides what is learnt. A setting left as None is fitted to the data."""

    model: str = "ctnet"
    """The network: ctnet, tcenet, or dgcnn (classification only)."""
    task: TaskName | None = None
    """By default it follows from the data."""
    label: str | int | None = None
    """The field, or column number, that holds each point's label, if it has no usual name."""
    features: Features = ()
    """What the network sees besides coordinates: any of normals,colour,intensity."""
    up: Axis = "z"
    """The axis that points up in the files."""
    rotation: Literal["none", "up", "any"] = "up"
    """How objects may lie: all facing one way, turned about the up axis, or in any way."""
    keep_scale: bool = False
    """Let an object's size count. All files, now and later, must then be in one unit."""
    epochs: Annotated[int, Field(ge=1)] | None = None
    """Passes over the data. By default, more for fewer files."""
    points: Annotated[int, Field(ge=8, le=MAX_NETWORK_POINTS)] | None = None
    """Points that the network sees at once. By default 1024 to classify and 512 to segment."""
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """Clouds in each step. By default 16 to classify and 8 to segment."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the weights' start, the validation split and all augmentation."""
    precision: Precision | None = None
    """By default bf16 where the hardware has it."""
    validation: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the training files held out to choose the checkpoint, if there is no val folder."""
    learning_rate: Annotated[float, Field(gt=0)] = 2e-3
    """AdamW's, at the peak between warm-up and cosine decay."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    """AdamW's."""
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each target spread over all classes."""
    stretch: Annotated[float, Field(ge=1)] | None = None
    """Each axis is scaled at random by up to this factor either way."""
    jitter: Annotated[float, Field(ge=0)] = 0.005
    """Noise on each coordinate, as a share of the object's radius."""


def read_recipe(path: str | Path | None, **overrides: Any) -> Recipe:
    """The default recipe, changed by a TOML file if there is one, then by keywords."""
    if path is None:
        return Recipe.of(**overrides)
    with blaming(path, tomllib.TOMLDecodeError, UnicodeError, PointweaveError):
        recipe = Recipe.of(**tomllib.loads(Path(path).read_text("utf-8-sig")))
    return recipe.changed(**overrides)


class Preprocessing(_Settings):
    """From a file to the network's input."""

    points: Annotated[int, Field(ge=1, le=MAX_NETWORK_POINTS)]
    up: Axis = "z"
    features: Features = ()
    radius: Annotated[float, Field(gt=0)] | None = None  # The size that becomes 1; None scales each cloud by its own.
    intensity: Annotated[float, Field(gt=0)] = 1.0  # The intensity that becomes 1.

    @property
    def channels(self) -> int:
        return 3 + sum(FEATURE_WIDTHS[name] for name in self.features)


class Vocabulary(_Settings):
    """What a network's outputs stand for."""

    labels: Annotated[tuple[Label, ...], Field(min_length=1, max_length=MAX_CLASSES)]
    names: tuple[str, ...]
    categories: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # The outputs open to each object category.


class ModelCard(_Settings):
    """All that a model file holds besides tensors."""

    format_version: int = FORMAT_VERSION
    network: str
    task: TaskName
    vocabulary: Vocabulary
    preprocessing: Preprocessing
    label: str | int | None = None  # Where the training files kept their labels, if that had to be said.
    recipe: dict[str, Any]  # A record only, so that recipes can change and old files still open.
    scores: Scores = Field(default_factory=dict)
