"""The recipe: as it is asked for, and as training follows it."""

import json
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from pointweave.config.settings import FeatureNames, Settings
from pointweave.config.terms import MAX_NETWORK_POINTS, Axis, Option, Precision, Rotation, TaskName

Share = Annotated[float, Field(ge=0, le=1)]
NETWORK_OPTIONS = ("neighbours", "width", "branches", "encoder", "pooling")


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_names(value: Any) -> list[str]:
    names = ",".join([value] if isinstance(value, str) else map(str, value)).split(",")
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def _as_assignments(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        value = [f"{name}={json.dumps(own)}" for name, own in value.items()]
    assignments = [value] if isinstance(value, str) else list(map(str, value))
    if bad := [text for text in assignments if "=" not in text]:
        raise ValueError(f"{bad[0]!r} should be a name and a value, as in hidden=64")
    return assignments


def _parse_assignment(text: str) -> tuple[str, Option]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return name, value


class Optimisation(Settings):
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
    balance: Share = 0.5
    """Segmentation: a point's loss is divided by its part's size to this power, so that small parts are learnt too."""
    average: Share = 0.0
    """Keep a moving average of the weights, over this share of the run. 0 keeps the weights themselves."""
    fixed_norms: Share = 0.0
    """The share of the run, at its end, in which batch norms keep their statistics as they will in prediction.
    For scenes 0.3, as a few crops are too unlike each other to stand for the whole."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the weights' start, the validation split and all augmentation."""
    compile: bool = False
    """For long runs on a GPU: put the network through torch.compile, and on one GPU replay steps as CUDA graphs."""


class Augmentation(Settings):
    rotation: Rotation = "up"
    """How objects may lie: all facing one way, turned about the up axis, or in any way."""
    shift: Annotated[float, Field(ge=0)] = 0.0
    """Each cloud is moved along each axis by up to this share of its radius."""
    jitter: Annotated[float, Field(ge=0)] = 0.005
    """Noise on each coordinate, as a share of the object's radius."""
    right_angles: Share = 0.5
    """The share of rotations that are by right angles, as modelled objects mostly lie."""
    mix: Share = 0.0
    """Classification: the share of steps in which a part of each cloud is replaced by another's."""
    slope: Annotated[float, Field(ge=0, le=5)] = 0.6
    """Scenes: half of the crops are laid over hills, which rise by up to this much in one."""
    thinning: Annotated[float, Field(ge=1, le=1000)] = 8.0
    """Some clouds are made sparser, by up to this factor, and uneven. For scenes 4."""
    scanned: bool = False
    """Learn from whole shapes for use on scans: one side only, depth noise, some floor or wall, and cut-off parts."""


class Recipe(Augmentation, Optimisation):
    """Everything that decides what is learnt. A setting left as None is fitted to the data."""

    model: str | None = None
    """The network: ctnet (the default), tcenet, pointnet, pointnet2, dgcnn, pct, or one of your own."""
    option: Annotated[tuple[str, ...], BeforeValidator(_as_assignments)] = ()
    """A keyword of the network, such as hidden=64. Give it once for each."""
    init: Annotated[str | None, BeforeValidator(_as_text)] = None
    """Start from a trained model: modelnet40, a run folder or a model file."""
    task: TaskName | None = None
    """By default it follows from the data."""
    label: str | int | None = None
    """The field, or column number, that holds each point's label, if it has no usual name."""
    by: str | int | None = None
    """The field whose ids tell apart the objects in each file, such as treeID."""
    no_object: str | int | None = None
    """With --by: an id that stands for no object, such as 0."""
    classes: Annotated[str | None, BeforeValidator(_as_text)] = None
    """With --by: a table of ids and their classes. By default an object's class is its points' commonest label."""
    features: FeatureNames = ()
    """What the network sees besides coordinates: any of normals,colour,intensity. For scenes any of
    colour,returns,intensity, or none; by default returns and intensity, where the files have them."""
    field: Annotated[tuple[str, ...], BeforeValidator(_as_names)] = ()
    """Scenes: numeric fields that the network also sees, such as Deviation,Amplitude."""
    grid: Annotated[float, Field(ge=1e-4, le=1e4)] | None = None
    """Scenes: the size of the finest cells, in metres. By default it follows from the density of the points."""
    unclassified: Literal["other", "unlabelled"] | None = None
    """Scenes: whether LAS class 1 is a class to learn, or not labelled yet. By default it follows from the data."""
    up: Axis | None = None
    """The axis that points up in the files. By default z, or a benchmark's own. A depth camera has -y."""
    gltf_up: Axis | None = None
    """The same for glTF files. By default y, as their format says, unless --up is given for data that has some."""
    keep_scale: bool = False
    """Let an object's size count. Files that declare no unit must then all be in one, now and later."""
    epochs: Annotated[int, Field(ge=1)] | None = None
    """Passes over the data. By default, more for fewer files."""
    time: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Choose the epochs so that training takes about this many minutes."""
    points: Annotated[int, Field(ge=8, le=MAX_NETWORK_POINTS)] | None = None
    """Points that the network sees at once. By default 512, and 8,192 of a scene."""
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """Clouds in each step, over all processes. By default 16 to classify, 8 to segment, and 3 crops of scenes."""
    precision: Precision | None = None
    """By default bf16 where the hardware has it, and fp16 on other CUDA devices."""
    validation: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the training files, or of a scene's area, held out to choose the checkpoint, if there is no val
    folder. With 0, a val folder is trained on too, and the last epoch is kept."""
    group_by: str | None = None
    """Hold files out together: "folder" for those in one sub-folder, or a regular expression for those in whose paths
    it finds the same text. Near copies are held out together anyway."""

    neighbours: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Points in each neighbourhood."""
    width: Annotated[int, Field(ge=4, le=4096)] | None = None
    """ctnet: channels of the transformer branch."""
    branches: str | None = None
    """ctnet: both, convolution, transformer or unbridged. For scenes, convolution by default."""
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
    even: bool | None = None
    """Classification: spread the network's points evenly over each cloud, not at random. On with scanned."""
    detail: bool | None = None
    """Take half of the points from where a cloud is least flat. By default if a part would otherwise get too few."""
    keep_strays: bool = False
    """Take lone points and far clumps as part of the object."""

    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """The share of the heads' values that is dropped. By default 0.1 to classify and 0.5 to segment."""
    growth: Annotated[float, Field(ge=1)] | None = None
    """Start with this many times fewer points, and grow to the full count. By default 4 for a new classifier."""

    stretch: Annotated[float, Field(ge=1)] | None = None
    """Each axis is scaled at random by up to this factor either way."""
    first_rows: bool = False
    """Follow the benchmarks' protocol: of each cloud in an official release, use the first rows only."""

    def filled(self, **defaults: Any) -> Self:
        """With those of the settings that are still left open."""
        return self.changed(**{name: value for name, value in defaults.items() if getattr(self, name) is None})

    @property
    def network_options(self) -> dict[str, Option]:
        named = {name: value for name in NETWORK_OPTIONS if (value := getattr(self, name)) is not None}
        return dict(map(_parse_assignment, self.option)) | named


class Resolved(Augmentation, Optimisation):
    """What the steps of a run go by, with nothing left open. The rest of a recipe ends up in the model's card."""

    epochs: int
    batch_size: int
    precision: Precision
    dropout: float
    growth: float
    stretch: float
