"""The model file: tensors in safetensors, and the card as JSON under one metadata key. Loading it runs no code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from pointweave.config import ModelCard
from pointweave.config.shipped import shipped_models
from pointweave.config.terms import FORMAT_VERSION, LAS_NOISE, LAS_UNCLASSIFIED, MODEL_FILE, STATE_FILE
from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path
from pointweave.models.familiarity import Familiarity
from pointweave.models.registry import check_known, create_model

CARD, PROGRESS = "pointweave", "progress"  # The metadata of a model file, and the record in a run's state.
_WEIGHTS, _TRAINED, _VALIDATED = "network.", "fingerprints.train", "fingerprints.val"
_FAMILIARITY = "familiarity."


@dataclass(frozen=True)
class Checkpoint:
    card: ModelCard
    network: nn.Module
    trained_on: np.ndarray  # Fingerprints.
    validated_on: np.ndarray
    familiarity: Familiarity | None = None


def build_network(card: ModelCard) -> nn.Module:
    return create_model(
        card.network,
        card.task,
        num_classes=len(card.vocabulary.labels),
        in_channels=len(card.preprocessing.network_channels),
        num_categories=len(card.vocabulary.categories),
        **card.options,
    )


def storable(tensor: Tensor) -> Tensor:
    """A copy on the host, as safetensors refuses weights that layers share."""
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)


def checksum_of(tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of their bytes, in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(storable(tensors[name].flatten()).view(torch.uint8).numpy())
    return digest.hexdigest()


def write_checkpoint(checkpoint: Checkpoint, path: Path, *, half: bool = False) -> None:
    """`half` stores the weight matrices in float16. The rest is small, and variances need their range."""
    tensors = {
        _WEIGHTS + name: storable(value.half() if half and value.dim() > 1 and value.is_floating_point() else value)
        for name, value in checkpoint.network.state_dict().items()
    }
    tensors |= {_TRAINED: torch.tensor(checkpoint.trained_on), _VALIDATED: torch.tensor(checkpoint.validated_on)}
    if checkpoint.familiarity:
        tensors |= {_FAMILIARITY + name: storable(value) for name, value in checkpoint.familiarity.tensors().items()}
    fields = checkpoint.card.model_dump() | {"checksum": checksum_of(tensors)}
    content = safetensors.torch.save(tensors, {CARD: json.dumps(fields)})
    with blaming(path), atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Open a model file, the one in a run folder, or else the shipped weights of that name."""
    path = Path(source, MODEL_FILE) if Path(source).is_dir() else Path(source)
    if not path.is_file():
        if str(source).lower() not in (shipped := shipped_models()):
            choices = ", ".join(["a run folder", f"a {MODEL_FILE} file", *shipped])
            raise PointweaveError(f"{source}: no such model; give one of: {choices}")
        path = shipped[str(source).lower()]
    with blaming(f"{path}: is damaged, or no model file", SafetensorError, ValueError), safe_open(path, "pt") as file:
        fields = json.loads((file.metadata() or {}).get(CARD, "null"))
        if not isinstance(fields, dict) or not isinstance(version := fields.get("format_version"), int):
            raise PointweaveError(f"{path}: holds tensors, but no pointweave model")
        if version > FORMAT_VERSION:
            raise PointweaveError(f"{path}: has format {version}, newer than this release's; upgrade pointweave")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    with blaming(f"{path}: is damaged", PointweaveError, TypeError):
        if version > 1 and fields.pop("checksum", None) != checksum_of(tensors):
            raise PointweaveError("its weights do not match their checksum")
        card = ModelCard.of(**fields) if version > 1 else _from_format_1(ModelCard.of(**fields), path)
    with blaming(path, PointweaveError):
        check_known(card.network, card.module)
    # Loading a model should not move the caller's random numbers.
    with blaming(f"{path}: is damaged", PointweaveError), torch.random.fork_rng(devices=[]):
        network = build_network(card)
    try:
        trained_on = tensors.pop(_TRAINED).numpy().copy()
        validated_on = tensors.pop(_VALIDATED).numpy().copy()
        own = {
            name.removeprefix(_FAMILIARITY): tensors.pop(name)
            for name in list(tensors)
            if name.startswith(_FAMILIARITY)
        }
        familiarity = Familiarity.from_tensors(own) if own else None
        network.load_state_dict({name.removeprefix(_WEIGHTS): value for name, value in tensors.items()})
    except (KeyError, RuntimeError) as error:
        raise PointweaveError(f"{path}: is damaged: its tensors do not fit a {card.network}") from error
    return Checkpoint(card, network.eval(), trained_on, validated_on, familiarity)


def _from_format_1(card: ModelCard, path: Path) -> ModelCard:
    """It saw glTF files with its own up axis, and still does unless its run shows that it learnt from none."""
    settings = card.preprocessing
    settings = settings.changed(
        gltf_up=settings.up if _may_have_learnt_gltf(path) else "y",
        las_classes=[id_ for id_ in (LAS_UNCLASSIFIED, *LAS_NOISE) if id_ in card.vocabulary.labels],
        # It recorded only the peak.
        intensity_levels=(settings.intensity / 16, settings.intensity) if "intensity" in settings.features else None,
    )
    return card.changed(format_version=FORMAT_VERSION, preprocessing=settings)


def _may_have_learnt_gltf(model: Path) -> bool:
    try:
        with safe_open(model.with_name(STATE_FILE), "np") as state:
            names = json.loads(state.get_tensor(PROGRESS).tobytes())["files"]
    except (OSError, SafetensorError, KeyError, ValueError):
        return True
    return model.name != MODEL_FILE or any(name.lower().endswith((".glb", ".gltf")) for name in names)
