"""Whole classifiers against the independent, literal ones in ../shared/yardstick, with the same weights."""

import re
import runpy

import pytest
import torch

from pointweave import create_model, ops
from pointweave.layers import sample_first

# From our names for parameters to the yardstick's.
RENAMES = [
    (r"^encoder\.", ""),
    (r"^local\.conv1", "local.0"),
    (r"^local\.conv2", "local.1"),
    (r"^global_\.", "glob."),
    (r"attention\.(q|k|v)\w+", r"attention.\1"),
    (r"attention\.out", "attention.lbr"),
    (r"\.dense\.", ".mlp."),
    (r"hidden\.(\d)", lambda found: str(2 * int(found[1]))),
    (r"^local_head\.logits", "local_head.6"),
    (r"head\.logits", "head.4"),
]


@pytest.mark.parametrize("name", ["ctnet", "tcenet", "dgcnn"])
def test_classifier_equals_the_literal_one(name, shared):
    ours = create_model(name, num_classes=40).double()
    literal = runpy.run_path(shared / "yardstick/literal.py")["NETWORKS"][name]().double().eval()
    clouds = torch.randn(4, 256, 3, dtype=torch.float64)
    with torch.no_grad():
        for _ in range(10):
            ours(clouds)
    state = {}
    for key, values in ours.eval().state_dict().items():
        for pattern, replacement in RENAMES:
            key = re.sub(pattern, replacement, key)
        state[key] = values
    literal.load_state_dict(state)
    wanted = getattr(literal, "forward_sampled", literal)(ops.take(clouds, sample_first(clouds)))
    torch.testing.assert_close(ours(clouds), wanted)
