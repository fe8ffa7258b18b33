"""The optimiser and its schedule."""

import math
from typing import Any

import torch

from pointweave.config import Recipe
from pointweave.layers import OffsetAttention
from pointweave.models import Network

_WARM_UP = 0.05  # Of all steps.
# At the full rate Adam drives attention's scores into the thousands, and each point then attends to two others.
_SCORE_RATE = 0.03


def make_optimizer(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    slow = [p for layer in network.modules() if isinstance(layer, OffsetAttention) for p in layer.score_weights()]
    rest = [p for p in network.parameters() if not any(p is other for other in slow)]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in rest if p.dim() > 1]},
        {"params": [p for p in rest if p.dim() <= 1], "weight_decay": 0.0},
        {"params": slow, "lr": recipe.learning_rate * _SCORE_RATE},
    ]
    return torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)


def rate_factor(step: int, steps: int) -> float:
    """A linear warm-up, then half a cosine down to zero."""
    return min((step + 1) / (_WARM_UP * steps), 1) * (1 + math.cos(math.pi * step / steps)) / 2
