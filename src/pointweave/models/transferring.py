"""Starting one network from another's weights.

It rests on three habits of the networks. Layers that both tasks have bear the same name. A weight that reads the
input has the input's channels as its last columns, once or several times over. So has one that reads the category.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointweave.errors import PointweaveError
from pointweave.layers import Head
from pointweave.models.network import Blueprint, CategoryEmbedding, Network, blueprint_of
from pointweave.models.registry import create_model


@torch.no_grad()
def transfer(source: nn.Module, target: nn.Module, channels: Sequence[int | None]) -> None:
    """Copy the weights and batch statistics that two networks of one name and the same options share.

    They may differ in their number of neighbours.

    `channels[i]` is the source's input channel for the target's channel i, or None for a new one, whose weights
    start at zero. The logits layers and the category embedding are left as they are, and across tasks so are the heads.
    Of a user's own network, every tensor that has the same shape in both is copied.
    """
    _check(blueprint_of(source), blueprint_of(target), channels)
    old = source.state_dict()
    new = target.state_dict()
    if not isinstance(source, Network) or not isinstance(target, Network):
        target.load_state_dict(new | {name: x for name, x in old.items() if name in new and x.shape == new[name].shape})
        return
    kept = tuple(_kept_layers(target, source.blueprint.task == target.blueprint.task))
    names = [name for name in new if name in old and not name.startswith(kept)]
    names = [name for name in names if len(old[name]) == len(new[name])]
    if not names:
        raise PointweaveError(f"{source.blueprint.name}'s classifier and segmenter have no layer in common")
    repeats = _input_repeats(source)
    for name in names:
        values = _remap(old[name], repeats[name], source.blueprint.in_channels, channels)
        width = min(values.shape[-1], new[name].shape[-1])  # Only one of the two may read a category.
        new[name][..., :width] = values[..., :width]


def _check(source: Blueprint, target: Blueprint, channels: Sequence[int | None]) -> None:
    alike = {"neighbours": None}
    if (source.name, source.options | alike) != (target.name, target.options | alike):
        raise PointweaveError(f"cannot start {target.name} {target.options} from {source.name} {source.options}")
    known = [None, *range(source.in_channels)]
    if len(channels) != target.in_channels or list(channels[:3]) != [0, 1, 2] or any(c not in known for c in channels):
        raise ValueError(
            f"need {target.in_channels} channels, 0, 1, 2 and then None or below {source.in_channels}, not {channels}"
        )


def _kept_layers(network: Network, same_task: bool) -> list[str]:
    layers = dict(network.named_modules())
    heads = [f"{name}.logits." if same_task else f"{name}." for name, x in layers.items() if isinstance(x, Head)]
    return heads + [f"{name}." for name, x in layers.items() if isinstance(x, CategoryEmbedding)]


def _input_repeats(network: Network) -> dict[str, int]:
    """How many times over each weight reads the input: the columns that it would gain from one more channel."""
    name, task, in_channels, num_categories, options = network.blueprint
    with torch.device("meta"):
        wider = create_model(
            name, task, num_classes=1, in_channels=in_channels + 1, num_categories=num_categories, **options
        ).state_dict()
    return {key: wider[key].shape[-1] - values.shape[-1] for key, values in network.state_dict().items()}


def _remap(weight: Tensor, repeats: int, count: int, channels: Sequence[int | None]) -> Tensor:
    if not repeats:
        return weight
    others, *blocks = weight.split([weight.shape[1] - repeats * count, *[count] * repeats], 1)
    columns = [torch.zeros_like(x[:, :1]) if c is None else x[:, c, None] for x in blocks for c in channels]
    return torch.cat([others, *columns], 1)
