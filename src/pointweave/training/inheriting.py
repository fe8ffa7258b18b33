"""The model that a run starts from, and what the run inherits from it."""

from collections.abc import Set

from pointweave.config import ModelCard, Recipe
from pointweave.config.recipe import NETWORK_OPTIONS
from pointweave.errors import PointweaveError
from pointweave.models import check_options
from pointweave.models.checkpoint import Checkpoint, read_checkpoint

_DEFAULT_NETWORK = "ctnet"
INHERITED = (
    "up",
    "rotation",
    "keep_scale",
    "features",
    "align",
    "even",
    "height",
    "estimate_normals",
    "detail",
    "keep_strays",
)


def settle_network(asked: Recipe, *, is_resumed: bool = False) -> tuple[Recipe, Checkpoint | None]:
    """The recipe with its network decided and checked, and the model that it starts from.

    A run that `is_resumed` keeps its own neighbours, as that model may have been replaced since.
    """
    if asked.init is None:
        check_options(name := asked.model or _DEFAULT_NETWORK, asked.network_options)
        return asked.changed(model=name), None
    start = read_checkpoint(asked.init)
    fixed = {"model": start.card.network} | start.card.options
    neighbours = asked.network_options.get("neighbours")
    if not start.card.module and (neighbours or is_resumed):  # In our networks, no weight depends on their number.
        fixed["neighbours"] = neighbours
    for name, given in ({"model": asked.model} | asked.network_options).items():
        if given not in (None, value := fixed.get(name)):
            raise PointweaveError(
                f"--{name} {given} does not fit --init {asked.init}, which has {value or 'the default'}"
            )
    others = {name: fixed.pop(name) for name in start.card.options if name not in NETWORK_OPTIONS}
    settled = asked.changed(**fixed, option=others)
    check_options(start.card.network, settled.network_options)
    return settled, start


def settings_of(card: ModelCard) -> dict[str, object]:
    """Those that belong to the model, as they say how it sees a cloud."""
    seen = card.preprocessing.model_dump() | {"keep_scale": card.preprocessing.radius is not None}
    return {name: seen.get(name, card.recipe.get(name, "up")) for name in INHERITED}


def inherit(asked: Recipe, card: ModelCard, available: Set[str]) -> Recipe:
    """The model's settings, wherever none was asked for. Of its features, those `available` in the new files."""
    given = {name for name, value in asked.given().items() if value is not None}
    learnt = card.preprocessing
    settings = settings_of(card) | {"points": learnt.points, "detail": learnt.detail or None}
    usable = available - {"normals"} if asked.estimate_normals else available
    settings["features"] = [name for name in learnt.features if name in usable]
    del settings["estimate_normals"]  # That follows from the features, and from the task.
    del settings["even"]  # Only a classifier takes that over.
    if "up" not in given:
        settings["gltf_up"] = learnt.gltf_up
    if "rotation" in given and asked.rotation != settings["rotation"]:
        del settings["align"]
    return asked.changed(**{name: value for name, value in settings.items() if name not in given})
