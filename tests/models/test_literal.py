"""Whole networks against the benchmarks' rivals, which are the papers' equations on the same weights."""

import runpy
from pathlib import Path

import pytest
import torch

from pointweave import create_model, ops
from pointweave.layers import sample_first

LITERAL = runpy.run_path(Path(__file__).parents[2] / "benchmarks/literal.py")


@pytest.mark.parametrize(("name", "task"), LITERAL["EQUATIONS"])
@torch.no_grad()
def test_network_equals_the_literal_one(name, task):
    ours = create_model(name, task, num_classes=40).double()
    clouds = torch.randn(2, 128, 3, dtype=torch.float64)
    clouds = ops.take(clouds, sample_first(clouds))
    for _ in range(3):  # So that the batch norms have statistics.
        ours(clouds)
    torch.testing.assert_close(ours.eval()(clouds), LITERAL["Literal"](ours)(clouds))
