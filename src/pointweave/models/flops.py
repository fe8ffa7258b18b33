"""How large a network is."""

import copy

import torch
from torch import nn

from pointweave.models.network import blueprint_of, logits_of


def count_flops(network: nn.Module, points: int) -> int:
    """The multiply-adds in the matrix products of one cloud's prediction, attention and neighbour search included."""
    from torch.utils.flop_counter import FlopCounterMode  # It imports Triton, which takes long.

    blueprint = blueprint_of(network)
    plain = copy.deepcopy(network).cpu().double().eval()  # The counter cannot see into kernels, which float64 avoids.
    cloud = torch.zeros(1, points, blueprint.in_channels, dtype=torch.float64)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        logits_of(plain, cloud, torch.tensor([0]))
    return counter.get_total_flops() // 2


def count_parameters(network: nn.Module) -> int:
    return sum(weight.numel() for weight in network.parameters())
