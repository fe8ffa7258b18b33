"""The networks, by name."""

from collections.abc import Callable, Mapping
from typing import Any

from pointweave.errors import PointweaveError
from pointweave.models import ctnet, dgcnn, tcenet
from pointweave.models.network import Network
from pointweave.models.options import check

__all__ = ["NETWORKS", "Network", "check_options", "create_model", "network_factory"]

NETWORKS: dict[str, dict[str, Callable[..., Network]]] = {
    "ctnet": {"classification": ctnet.Classifier, "segmentation": ctnet.Segmenter},
    "tcenet": {"classification": tcenet.Classifier, "segmentation": tcenet.Segmenter},
    "dgcnn": {"classification": dgcnn.Classifier},
}


def create_model(
    name: str,
    task: str = "classification",
    *,
    num_classes: int,
    in_channels: int = 3,
    num_categories: int = 0,
    **options: Any,
) -> Network:
    """An untrained network that takes clouds (B, N, in_channels), coordinates first.

    `num_categories` makes a segmenter that is told each object's category. docs/layers.md lists the options.
    """
    factory = network_factory(name, task)
    check_options(name, options)
    if num_categories and task == "classification":
        raise PointweaveError("a classifier is not told the category: num_categories is for a segmenter")
    return factory(num_classes, in_channels, *[num_categories] * bool(num_categories), **options)


def check_options(name: str, options: Mapping[str, Any]) -> None:
    """Refuse an unknown network, an option that it lacks, or a bad value. Both tasks have the same options."""
    check(name, network_factory(name, "classification"), options)


def network_factory(name: str, task: str) -> Callable[..., Network]:
    if name not in NETWORKS:
        raise PointweaveError(f"unknown model {name!r}: choose from {', '.join(NETWORKS)}")
    if task not in NETWORKS[name]:
        raise PointweaveError(f"{name} has no network for the task {task!r}, only for {' and '.join(NETWORKS[name])}")
    return NETWORKS[name][task]
