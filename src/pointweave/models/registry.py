"""The networks, by name. A network's options are the keyword-only parameters of its class."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args

from pointweave.errors import PointweaveError
from pointweave.models import ctnet, dgcnn, pct, pointnet, pointnet2, tcenet
from pointweave.models.network import Blueprint, Network

NETWORKS: dict[str, dict[str, Callable[..., Network]]] = {
    "ctnet": {"classification": ctnet.Classifier, "segmentation": ctnet.Segmenter},
    "tcenet": {"classification": tcenet.Classifier, "segmentation": tcenet.Segmenter},
    "pointnet": {"classification": pointnet.Classifier, "segmentation": pointnet.Segmenter},
    "pointnet2": {"classification": pointnet2.Classifier, "segmentation": pointnet2.Segmenter},
    "dgcnn": {"classification": dgcnn.Classifier, "segmentation": dgcnn.Segmenter},
    "pct": {"classification": pct.Classifier, "segmentation": pct.Segmenter},
}

_LARGEST = 4096  # Of a numeric option: four times the papers' largest width, and more neighbours than are of use.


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
    factory = _factory(name, task)
    check_options(name, options)
    if num_categories and task == "classification":
        raise PointweaveError("a classifier is not told the category: num_categories is for a segmenter")
    categories = {"num_categories": num_categories} if num_categories else {}
    network = factory(num_classes, in_channels, **categories, **options)
    defaults = {option: parameter.default for option, parameter in _options(name).items()}
    network.blueprint = Blueprint(name, task, in_channels, num_categories, defaults | options)
    return network


def check_options(name: str, options: Mapping[str, Any]) -> None:
    """Refuse an unknown network, an option that it lacks, or a bad value. Both tasks have the same options."""
    known = _options(name)
    for option, value in options.items():
        if option not in known:
            raise PointweaveError(f"{name} has no option {option!r}: it has {', '.join(known) or 'none'}")
        if choices := get_args(known[option].annotation):
            if value not in choices:
                raise PointweaveError(f"{name}'s {option} cannot be {value!r}: choose from {', '.join(choices)}")
        elif type(value) is not int or not 1 <= value <= _LARGEST:
            raise PointweaveError(f"{name}'s {option} cannot be {value!r}: give a whole number from 1 to {_LARGEST}")


def _factory(name: str, task: str) -> Callable[..., Network]:
    if name not in NETWORKS:
        raise PointweaveError(f"unknown model {name!r}: choose from {', '.join(NETWORKS)}")
    if task not in NETWORKS[name]:
        raise PointweaveError(f"{name} has no network for the task {task!r}, only for {' and '.join(NETWORKS[name])}")
    return NETWORKS[name][task]


def _options(name: str) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(_factory(name, "classification")).parameters
    return {option: p for option, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
