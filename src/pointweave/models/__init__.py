"""The networks, by name."""

from collections.abc import Callable
from typing import Any

from pointweave.errors import PointweaveError
from pointweave.models import ctnet, dgcnn, tcenet
from pointweave.models.network import Network

__all__ = ["NETWORKS", "Network", "create_model", "network_factory"]

NETWORKS: dict[str, dict[str, Callable[..., Network]]] = {
    "ctnet": {"classification": ctnet.Classifier, "segmentation": ctnet.Segmenter},
    "tcenet": {"classification": tcenet.Classifier, "segmentation": tcenet.Segmenter},
    "dgcnn": {"classification": dgcnn.Classifier},
}


def create_model(
    name: str, task: str = "classification", *, num_classes: int, in_channels: int = 3, **options: Any
) -> Network:
    """An untrained network that takes clouds (B, N, in_channels), coordinates first.

    Options: `num_categories` for a segmenter that is told each object's category, `neighbours`, and ctnet's `width`.
    """
    return network_factory(name, task)(num_classes, in_channels, **options)


def network_factory(name: str, task: str) -> Callable[..., Network]:
    if name not in NETWORKS:
        raise PointweaveError(f"unknown model {name!r}: choose from {', '.join(NETWORKS)}")
    if task not in NETWORKS[name]:
        raise PointweaveError(f"{name} has no network for the task {task!r}, only for {' and '.join(NETWORKS[name])}")
    return NETWORKS[name][task]
