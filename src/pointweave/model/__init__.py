"""A trained model, as users hold it."""

from pathlib import Path

from pointweave.inference.devices import choose_device
from pointweave.inference.inputs import PathLike
from pointweave.model.base import Model
from pointweave.model.objects import ObjectModel
from pointweave.models.checkpoint import Checkpoint, read_checkpoint

__all__ = ["Model", "load", "model_of"]


def model_of(checkpoint: Checkpoint, precision: str = "fp32") -> Model:
    if checkpoint.card.task != "scene":
        return ObjectModel(checkpoint, precision)
    from pointweave.model.scenes import SceneModel

    return SceneModel(checkpoint, precision)


def load(source: PathLike, *, device: str | None = None, precision: str = "fp32") -> Model:
    """Open a run folder, a model file or shipped weights. `precision="bf16"` is faster on hardware that has it."""
    checkpoint = read_checkpoint(Path(source))
    checkpoint.network.to(choose_device(device))
    return model_of(checkpoint, precision)
