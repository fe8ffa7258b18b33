"""Every network on the GPU against the CPU."""

from copy import deepcopy

import pytest
from models.variants import TASKS, clouds, make
from ops.cases import errors, results_of

from pointweave.layers import Head
from pointweave.models import NETWORKS


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", NETWORKS)
def test_network_equals_the_cpus(name, task, backend, device):
    network, batch = make(name, task), clouds(8, 40, 3)
    for layer in network.modules():
        if isinstance(layer, Head):
            layer.dropout.eval()  # Each device has its own random numbers.
    twin = deepcopy(network).to(device)
    wanted = results_of(network.double(), network, batch.double())
    logits, gradients, buffers, prediction = errors(results_of(twin, twin, batch.to(device)), wanted)
    assert max(logits, buffers, prediction) < 0.01
    assert gradients < 0.1  # Rounding can hand a maximum, and so its gradient, to another edge.
