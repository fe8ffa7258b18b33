"""Every network, task and ablation, for the tests of what all of them must do."""

from itertools import cycle

import pytest
import torch

from pointweave import create_model
from pointweave.models import NETWORKS

TASKS = "classification", "segmentation"
VARIANTS = [
    *NETWORKS,
    *(f"ctnet branches={branches}" for branches in ("convolution", "transformer", "unbridged")),
    *(f"tcenet encoder={encoder}" for encoder in ("graph", "pointwise", "channelwise")),
    *(f"tcenet pooling={pooling}" for pooling in ("mean", "sum")),
    "pointnet2 encoder=channel",
]
every_variant = pytest.mark.parametrize(("variant", "task"), [(v, task) for v in VARIANTS for task in TASKS])


def with_tasks(variants, quick):
    """Each with both tasks. The `quick` ones have one task, in turn, and the rest is left to the slow tests."""
    kept = list(zip(quick, cycle(TASKS)))
    pairs = [(variant, task, (variant, task) not in kept) for variant in variants for task in TASKS]
    cases = [pytest.param(variant, task, marks=[pytest.mark.slow] * is_slow) for variant, task, is_slow in pairs]
    return pytest.mark.parametrize(("variant", "task"), cases)


def make(variant, task, num_classes=5, **settings):
    name, *options = variant.split()
    return create_model(name, task, num_classes=num_classes, **dict(o.split("=") for o in options), **settings)


def clouds(count, points, channels=4):
    return torch.randn(count, points, channels) / 5


def settled(variant, task):
    """A network of four channels whose batch norms have seen data: untouched ones leave the output nearly constant."""
    network = make(variant, task, in_channels=4)
    for layer in network.modules():
        layer.momentum = 1.0
    with torch.no_grad():
        network(clouds(8, 70))
    return network.eval()
