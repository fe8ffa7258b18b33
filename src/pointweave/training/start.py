"""The network that a run starts with: a new one, or one that is fine-tuned."""

from pointweave.checkpoint import Checkpoint, build_network, read_checkpoint
from pointweave.config import NETWORK_OPTIONS, Recipe
from pointweave.errors import PointweaveError
from pointweave.models import Network, check_options, transfer
from pointweave.training.plan import Plan

_DEFAULT_NETWORK = "ctnet"


def settle_network(asked: Recipe) -> tuple[Recipe, Checkpoint | None]:
    """The recipe with its network decided and checked, and the model that it starts from."""
    if asked.init is None:
        check_options(name := asked.model or _DEFAULT_NETWORK, asked.network_options)
        return asked.changed(model=name), None
    start = read_checkpoint(asked.init)
    fixed = {"model": start.card.network} | {name: start.card.options.get(name) for name in NETWORK_OPTIONS}
    for name, value in fixed.items():
        if (given := getattr(asked, name)) not in (None, value):
            raise PointweaveError(
                f"--{name} {given} does not fit --init {asked.init}, which has {value or 'the default'}"
            )
    learnt = start.card.preprocessing
    return asked.changed(**fixed).filled(points=learnt.points, height=learnt.height), start


def first_network(plan: Plan) -> Network:
    network = build_network(plan.card)
    if start := plan.start:
        known, wanted = (card.preprocessing.network_channels for card in (start.card, plan.card))
        if (start.card.task, start.card.vocabulary, known) == (plan.card.task, plan.card.vocabulary, wanted):
            network.load_state_dict(start.network.state_dict())
        else:
            transfer(start.network, network, [known.index(name) if name in known else None for name in wanted])
    return network.to(plan.device)
