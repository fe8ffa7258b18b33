"""The model file: tensors in safetensors, and the card as JSON under one metadata key. Loading it runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from pointweave.config import FORMAT_VERSION, ModelCard
from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path
from pointweave.models import Network, create_model
from pointweave.tasks import TASKS
from pointweave.weights import shipped_models

MODEL_FILE = "model.safetensors"
_CARD, _WEIGHTS, _TRAINED, _VALIDATED = "pointweave", "network.", "fingerprints.train", "fingerprints.val"


@dataclass(frozen=True)
class Checkpoint:
    card: ModelCard
    network: Network
    trained_on: np.ndarray  # Fingerprints.
    validated_on: np.ndarray


def build_network(card: ModelCard) -> Network:
    options: dict[str, Any] = card.options | TASKS[card.task](card.vocabulary).network_options()
    return create_model(card.network, card.task, in_channels=len(card.preprocessing.network_channels), **options)


def write_checkpoint(checkpoint: Checkpoint, path: Path, *, half: bool = False) -> None:
    """`half` stores the weight matrices in float16. The rest is small, and variances need their range."""
    tensors = {
        _WEIGHTS + name: (value.half() if half and value.dim() > 1 else value).cpu().contiguous()
        for name, value in checkpoint.network.state_dict().items()
    }
    tensors |= {_TRAINED: torch.tensor(checkpoint.trained_on), _VALIDATED: torch.tensor(checkpoint.validated_on)}
    content = safetensors.torch.save(tensors, {_CARD: json.dumps(checkpoint.card.model_dump())})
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
        fields = json.loads((file.metadata() or {}).get(_CARD, "null"))
        if not isinstance(fields, dict) or not isinstance(version := fields.get("format_version"), int):
            raise PointweaveError(f"{path}: holds tensors, but no pointweave model")
        if version > FORMAT_VERSION:
            raise PointweaveError(f"{path}: has format {version}, newer than this release's; upgrade pointweave")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    with blaming(f"{path}: is damaged", PointweaveError, IndexError):
        card = ModelCard.of(**fields)
        with torch.random.fork_rng(devices=[]):  # Loading a model should not move the caller's random numbers.
            network = build_network(card)
    try:
        trained_on, validated_on = tensors.pop(_TRAINED).numpy().copy(), tensors.pop(_VALIDATED).numpy().copy()
        network.load_state_dict({name.removeprefix(_WEIGHTS): value for name, value in tensors.items()})
    except (KeyError, RuntimeError) as error:
        raise PointweaveError(f"{path}: is damaged: its tensors do not fit a {card.network}") from error
    return Checkpoint(card, network.eval(), trained_on, validated_on)
