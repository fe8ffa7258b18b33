"""The recipe and the model card: frozen, validated, and free of torch."""

import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pointweave.errors import PointweaveError

FORMAT_VERSION = 2
MAX_CLASSES = 10_000
MAX_NETWORK_POINTS = 65_536
OUTPUT_FOLDER, OUTPUT_MARK = "predictions", "_labelled"  # How `predict` names what it writes.
MODEL_FILE, STATE_FILE, CURVES_FILE = "model.safetensors", "state.safetensors", "metrics.csv"  # In a run folder.
LAS_UNCLASSIFIED, LAS_NOISE = 0, (7, 18)
# The turn that takes each up axis to Z: for the new x, y and z, the old axis and its sign.
UPRIGHT = {
    "x": ([2, 1, 0], [-1, 1, 1]),
    "y": ([0, 2, 1], [1, -1, 1]),
    "z": ([0, 1, 2], [1, 1, 1]),
    "-x": ([2, 1, 0], [1, 1, -1]),
    "-y": ([0, 2, 1], [1, 1, -1]),
    "-z": ([0, 1, 2], [1, -1, -1]),
}

TaskName = Literal["classification", "segmentation"]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Rotation = Literal["none", "up", "any"]
Precision = Literal["fp32", "bf16", "fp16"]
Label = int | str  # As it stands in users' files.
Scores = dict[str, Any]
SCORE_TITLES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean class accuracy",
    "instance_miou": "instance mIoU",
    "class_miou": "class mIoU",
}
SCORE_TABLES = {"class_accuracy": "Accuracy by class", "category_miou": "mIoU by category", "part_iou": "IoU by part"}

FEATURE_WIDTHS = {"normals": 3, "colour": 3, "intensity": 1}  # In the order of the network's channels.


def _parse_features(value: Any) -> tuple[str, ...]:
    words = ",".join([value] if isinstance(value, str) else map(str, value)).lower().replace("color", "colour")
    named = set(words.replace(",", " ").split())
    if unknown := named - FEATURE_WIDTHS.keys():
        raise ValueError(f"{min(unknown)!r} is none of {', '.join(FEATURE_WIDTHS)}")
    return tuple(name for name in FEATURE_WIDTHS if name in named)


Features = Annotated[tuple[str, ...], BeforeValidator(_parse_features)]


def _channels_of(features: Iterable[str]) -> list[str]:
    return [f"{name}{i}" for name in features for i in range(FEATURE_WIDTHS[name])]


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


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

    def given(self) -> dict[str, Any]:
        """The settings that are not left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def changed(self, **values: Any) -> Self:
        return self.of(**self.given() | values)


Share = Annotated[float, Field(ge=0, le=1)]
NETWORK_OPTIONS = ("neighbours", "width", "branches", "encoder", "pooling")


class Recipe(_Settings):
    """Everything that decides what is learnt. A setting left as None is fitted to the data."""

    model: str | None = None
    """The network: ctnet (the default), tcenet, pointnet, pointnet2, dgcnn or pct."""
    init: Annotated[str | None, BeforeValidator(_as_text)] = None
    """Start from a trained model: modelnet40, a run folder or a model file."""
    task: TaskName | None = None
    """By default it follows from the data."""
    label: str | int | None = None
    """The field, or column number, that holds each point's label, if it has no usual name."""
    features: Features = ()
    """What the network sees besides coordinates: any of normals,colour,intensity."""
    up: Axis | None = None
    """The axis that points up in the files. By default z, or a benchmark's own. A depth camera has -y."""
    gltf_up: Axis | None = None
    """The same for glTF files. By default y, as their format says, unless --up is given for data that has some."""
    rotation: Rotation = "up"
    """How objects may lie: all facing one way, turned about the up axis, or in any way."""
    keep_scale: bool = False
    """Let an object's size count. Files that declare no unit must then all be in one, now and later."""
    epochs: Annotated[int, Field(ge=1)] | None = None
    """Passes over the data. By default, more for fewer files."""
    time: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Choose the epochs so that training takes about this many minutes."""
    points: Annotated[int, Field(ge=8, le=MAX_NETWORK_POINTS)] | None = None
    """Points that the network sees at once. By default 512."""
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """Clouds in each step, over all processes. By default 16 to classify and 8 to segment."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the weights' start, the validation split and all augmentation."""
    precision: Precision | None = None
    """By default bf16 where the hardware has it, and fp16 on other CUDA devices."""
    compile: bool = False
    """For long runs on a GPU: put the network through torch.compile, and on one GPU replay steps as CUDA graphs."""
    validation: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the training files held out to choose the checkpoint, if there is no val folder.
    With 0, a val folder is trained on too, and the last epoch is kept."""
    group_by: str | None = None
    """Hold files out together: "folder" for those in one sub-folder, or a regular expression for those in whose paths
    it finds the same text. Near copies are held out together anyway."""

    neighbours: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Points in each neighbourhood."""
    width: Annotated[int, Field(ge=4, le=4096)] | None = None
    """ctnet: channels of the transformer branch."""
    branches: str | None = None
    """ctnet: both, convolution, transformer or unbridged."""
    encoder: str | None = None
    """tcenet: channel, graph, pointwise or channelwise. pointnet2: channel."""
    pooling: str | None = None
    """tcenet: max, mean or sum over the encoder's six channels."""
    height: bool | None = None
    """Also show the network each point's height above the lowest."""
    estimate_normals: bool | None = None
    """Also show it normals worked out from the points. By default to segment, or if --init's model
    takes normals, unless --features has the files' own."""
    align: bool | None = None
    """Turn each cloud to its principal axes. By default with --rotation any."""
    detail: bool | None = None
    """Take half of the points from where a cloud is least flat. By default if a part would otherwise get too few."""
    keep_strays: bool = False
    """Take lone points and far clumps as part of the object."""

    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    """muon takes the inner weight matrices, and leaves the rest to AdamW. sgd has a momentum of 0.9."""
    learning_rate: Annotated[float, Field(gt=0)] = 5e-3
    """At the peak between warm-up and cosine decay."""
    warm_up: Share = 0.05
    """The share of the run over which the rate rises."""
    final_rate: Share = 0.0
    """The share of the peak rate that is left at the end."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    """Decoupled, except under sgd."""
    clip: Annotated[float, Field(ge=0)] = 5.0
    """The greatest norm of a step's gradient. 0 does not clip."""
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each target spread over all classes."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """The share of the heads' values that is dropped. By default 0.1 to classify and 0.5 to segment."""
    balance: Share = 0.5
    """Segmentation: a point's loss is divided by its part's size to this power, so that small parts are learnt too."""
    average: Share = 0.0
    """Keep a moving average of the weights, over this share of the run. 0 keeps the weights themselves."""
    growth: Annotated[float, Field(ge=1)] | None = None
    """Start with this many times fewer points, and grow to the full count. By default 4 for a new classifier."""

    stretch: Annotated[float, Field(ge=1)] | None = None
    """Each axis is scaled at random by up to this factor either way."""
    shift: Annotated[float, Field(ge=0)] = 0.0
    """Each cloud is moved along each axis by up to this share of its radius."""
    jitter: Annotated[float, Field(ge=0)] = 0.005
    """Noise on each coordinate, as a share of the object's radius."""
    right_angles: Share = 0.5
    """The share of rotations that are by right angles, as modelled objects mostly lie."""
    mix: Share = 0.0
    """Classification: the share of steps in which a part of each cloud is replaced by another's."""
    first_rows: bool = False
    """Follow the benchmarks' protocol: of each cloud in an official release, use the first rows only."""

    def filled(self, **defaults: Any) -> Self:
        """With those of the settings that are still left open."""
        return self.changed(**{name: value for name, value in defaults.items() if getattr(self, name) is None})

    @property
    def network_options(self) -> dict[str, int | str]:
        return {name: value for name in NETWORK_OPTIONS if (value := getattr(self, name)) is not None}


class Preprocessing(_Settings):
    """From a file to the network's input."""

    points: Annotated[int, Field(ge=1, le=MAX_NETWORK_POINTS)]
    up: Axis = "z"
    gltf_up: Axis = "y"
    unit: Annotated[float, Field(gt=0)] | None = None  # Metres per unit of `radius`, if the training files declared it.
    features: Features = ()
    radius: Annotated[float, Field(gt=0)] | None = None  # The size that becomes 1; None scales each cloud by its own.
    intensity: Annotated[float, Field(gt=0)] = 1.0  # The intensity that becomes 1.
    intensity_levels: tuple[float, float] | None = None  # The least and greatest mean of a training cloud's.
    height: bool = False
    estimate_normals: bool = False
    align: bool = False
    detail: bool = False
    keep_strays: bool = False
    las_classes: tuple[int, ...] = ()  # Those of 0, 7 and 18 that count like any other.
    aliases: dict[int, int] = Field(default_factory=dict)  # The label that another counts as; -1 for unlabelled.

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
        return [*"xyz", *_channels_of(self.features)]

    @property
    def channels(self) -> int:
        return len(self.file_channels)

    @property
    def network_channels(self) -> list[str]:
        estimated = _channels_of(["normals"] * self.estimate_normals)
        return [*"xyz", *estimated, *_channels_of(self.features), *["height"] * self.height]


class Vocabulary(_Settings):
    """What a network's outputs stand for."""

    labels: Annotated[tuple[Label, ...], Field(min_length=1, max_length=MAX_CLASSES)]
    names: tuple[str, ...]
    categories: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # The outputs open to each object category.


class ModelCard(_Settings):
    """All that a model file holds besides tensors."""

    format_version: int = FORMAT_VERSION
    network: str
    options: dict[str, int | str] = Field(default_factory=dict)
    task: TaskName
    vocabulary: Vocabulary
    preprocessing: Preprocessing
    label: str | int | None = None  # Where the training files kept their labels, if that had to be said.
    first_rows: bool = False
    temperature: Annotated[float, Field(gt=0)] = 1.0  # The logits are divided by it, to calibrate confidence.
    terms: str = ""  # Of the data that it, or the model that it started from, was trained on.
    recipe: dict[str, Any]  # A record only, so that recipes can change and old files still open.
    scores: Scores = Field(default_factory=dict)
