"""The networks, by name. A network's options are the parameters of its class that have defaults."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, get_args

from torch import nn

from pointweave.config.terms import TaskName
from pointweave.errors import PointweaveError, warn
from pointweave.models import ctnet, dgcnn, pct, pointnet, pointnet2, scenes, tcenet
from pointweave.models.network import Blueprint

Factory = Callable[..., nn.Module]

NETWORKS: dict[str, dict[str, Factory]] = {
    "ctnet": {"classification": ctnet.Classifier, "segmentation": ctnet.Segmenter, "scene": scenes.CTNet},
    "tcenet": {"classification": tcenet.Classifier, "segmentation": tcenet.Segmenter, "scene": scenes.TCENet},
    "pointnet": {"classification": pointnet.Classifier, "segmentation": pointnet.Segmenter},
    "pointnet2": {"classification": pointnet2.Classifier, "segmentation": pointnet2.Segmenter},
    "dgcnn": {"classification": dgcnn.Classifier, "segmentation": dgcnn.Segmenter},
    "pct": {"classification": pct.Classifier, "segmentation": pct.Segmenter},
}
_USERS_NETWORKS: dict[str, Factory] = {}

_LARGEST = 4096  # Of a numeric option: four times the papers' largest width, and more neighbours than are of use.
_FROM_THE_DATA = "num_classes", "in_channels", "num_categories"


def register_model[F: Factory](name: str) -> Callable[[F], F]:
    """Let `train`, `load` and the commands use an `nn.Module` of your own by this name.

    It is made as `Mine(num_classes, in_channels=..., **options)`, and takes clouds (B, N, in_channels) to logits:
    (B, classes), or (B, N, classes) to segment. To be told categories, take `num_categories` and a second argument.
    """
    if not isinstance(name, str) or name in NETWORKS:
        raise PointweaveError(f"register_model needs a name, and none of {', '.join(NETWORKS)}")

    def register(factory: F) -> F:
        _USERS_NETWORKS[name] = factory
        return factory

    return register


def create_model(
    name: str,
    task: str = "classification",
    *,
    num_classes: int,
    in_channels: int = 3,
    num_categories: int = 0,
    **options: Any,
) -> nn.Module:
    """An untrained network that takes clouds (B, N, in_channels), coordinates first.

    `num_categories` makes a segmenter that is told each object's category. docs/layers.md lists the options.
    """
    factory = _factory(name, task)
    check_options(name, options)
    if num_categories and task == "classification":
        raise PointweaveError("a classifier is not told the category: num_categories is for a segmenter")
    parameters = inspect.signature(factory).parameters
    if "num_categories" not in parameters:
        num_categories = 0
    if "in_channels" not in parameters and in_channels != 3:
        raise PointweaveError(f"{name} has no parameter in_channels, and its input would have {in_channels}")
    sizes = {"in_channels": in_channels, "num_categories": num_categories}
    network = factory(num_classes, **{size: sizes[size] for size in sizes.keys() & parameters.keys()}, **options)
    defaults = {option: parameter.default for option, parameter in options_of(name, task).items()}
    network.blueprint = Blueprint(name, task, in_channels, num_categories, defaults | options)  # type: ignore[assignment]
    return network


def check_options(name: str, options: Mapping[str, Any]) -> None:
    """Refuse an unknown network, an option that it lacks, or a bad value. All tasks have the same options."""
    known = options_of(name)
    for option, value in options.items():
        if option not in known:
            raise PointweaveError(f"{name} has no option {option!r}: it has {', '.join(known) or 'none'}")
        if name not in NETWORKS:
            if type(known[option].default) in (int, float, bool) and not isinstance(value, int | float):
                raise PointweaveError(f"{name}'s {option} cannot be {value!r}: give one like {known[option].default}")
        elif choices := get_args(known[option].annotation):
            if value not in choices:
                raise PointweaveError(f"{name}'s {option} cannot be {value!r}: choose from {', '.join(choices)}")
        elif type(value) is not int or not 1 <= value <= _LARGEST:
            raise PointweaveError(f"{name}'s {option} cannot be {value!r}: give a whole number from 1 to {_LARGEST}")


def options_of(name: str, task: str = "classification") -> dict[str, inspect.Parameter]:
    _, *parameters = inspect.signature(_factory(name, task)).parameters.values()
    return {one.name: one for one in parameters if one.default is not one.empty and one.name not in _FROM_THE_DATA}


def module_of(name: str) -> str:
    """Where a user's network is defined, or "" for one of ours."""
    return "" if name in NETWORKS else _factory(name, "classification").__module__


def users_modules() -> set[str]:
    return {factory.__module__ for factory in _USERS_NETWORKS.values()}


def check_known(name: str, module: str = "") -> None:
    """`module` comes from a stored file. It is named in the error, and never imported."""
    if name not in NETWORKS | _USERS_NETWORKS:
        _load_plugins()
    if name not in NETWORKS | _USERS_NETWORKS:
        where = "the module that registers it" if module in ("", "__main__") else module
        choices = ", ".join(NETWORKS | _USERS_NETWORKS)
        raise PointweaveError(f"unknown model {name!r}: import {where} first (--import), or choose from {choices}")


@cache
def _load_plugins() -> None:
    """An installed package's entry point is a network, or a module that registers some."""
    for point in entry_points(group="pointweave.models"):
        try:
            found = point.load()
        except ImportError as error:
            warn(point.value, f"cannot be imported ({error})")
        else:
            if callable(found):
                _USERS_NETWORKS.setdefault(point.name, found)


def _factory(name: str, task: str) -> Factory:
    check_known(name)
    if task not in get_args(TaskName):
        raise PointweaveError(f"{name} has no network for the task {task!r}, only for {', '.join(get_args(TaskName))}")
    if name not in NETWORKS:
        return _USERS_NETWORKS[name]
    return NETWORKS[name].get(task, NETWORKS[name]["segmentation"])  # Any segmenter can take a scene's crops.
