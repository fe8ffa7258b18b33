"""Which optimiser takes which weights."""

from typing import Any

import torch
from torch import nn

from pointweave.config import Resolved
from pointweave.layers import Head, OffsetAttention
from pointweave.training.muon import Muon

# At the full rate Adam drives attention's scores into the thousands, and each point then attends to two others.
_SCORE_RATE = 0.03
_MUON_SIDES = range(32, 1025)  # Narrower matrices take coordinates, and wider ones cost more time than they save.


def make_optimizers(network: nn.Module, recipe: Resolved) -> list[torch.optim.Optimizer]:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(network.parameters(), rate, momentum=0.9, weight_decay=decay, fused=True)]
    slow = [p for layer in network.modules() if isinstance(layer, OffsetAttention) for p in layer.score_weights()]
    inner = _inner_matrices(network, set(slow)) if recipe.optimizer == "muon" else []
    taken = {*slow, *inner}
    rest = [p for p in network.parameters() if p not in taken]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in rest if p.dim() > 1]},
        {"params": [p for p in rest if p.dim() <= 1], "weight_decay": 0.0},
        {"params": slow, "lr": rate * _SCORE_RATE},
    ]
    adamw = torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
    return [adamw, Muon(inner, rate, decay)] if inner else [adamw]


def _inner_matrices(network: nn.Module, taken: set[torch.Tensor]) -> list[torch.Tensor]:
    """Not the heads': a classifier's see one row a cloud, so their gradients have too few directions to even out."""
    taken = taken | {p for layer in network.modules() if isinstance(layer, Head) for p in layer.parameters()}
    matrices = (layer.weight for layer in network.modules() if isinstance(layer, nn.Linear))
    return [matrix for matrix in matrices if matrix not in taken and min(matrix.shape) in _MUON_SIDES]
