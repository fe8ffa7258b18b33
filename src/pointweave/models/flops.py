"""How much arithmetic a network does."""

import copy

import torch

from pointweave.models.network import Network


def count_flops(network: Network, points: int) -> int:
    """The multiply-adds in the matrix products of one cloud's prediction, attention and neighbour search included."""
    from torch.utils.flop_counter import FlopCounterMode  # It imports Triton, which takes long.

    blueprint = network.blueprint
    plain = copy.deepcopy(network).cpu().double().eval()  # The counter cannot see into kernels, which float64 avoids.
    cloud = torch.zeros(1, points, blueprint.in_channels, dtype=torch.float64)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        plain(cloud, torch.tensor([0]) if blueprint.num_categories else None)
    return counter.get_total_flops() // 2
