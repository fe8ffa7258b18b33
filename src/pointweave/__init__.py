"""Classify 3D point clouds, segment them into parts, and label whole scenes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pointweave.comparison import compare
    from pointweave.data.dataset import dataset
    from pointweave.errors import PointweaveError
    from pointweave.io import Cloud, read
    from pointweave.model import Model, load
    from pointweave.models import create_model, register_model
    from pointweave.report.showing import show
    from pointweave.suggestion import suggest
    from pointweave.training import train

__all__ = [
    "Cloud",
    "Model",
    "PointweaveError",
    "compare",
    "create_model",
    "dataset",
    "load",
    "read",
    "register_model",
    "show",
    "suggest",
    "train",
]

# Imported on first use, so that `pointweave --help` does not wait for torch.
_HOMES = {
    "Cloud": "io",
    "PointweaveError": "errors",
    "create_model": "models",
    "read": "io",
    "register_model": "models",
    "dataset": "data.dataset",
    "compare": "comparison",
    "show": "report.showing",
    "Model": "model",
    "load": "model",
    "train": "training",
    "suggest": "suggestion",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pointweave' has no attribute {name!r}")
    return getattr(import_module(f"pointweave.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
