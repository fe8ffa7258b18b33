"""Tests that need CUDA. With TRITON_INTERPRET=1 and no GPU they run on the CPU instead, at small sizes.

They use no fixture of ../conftest.py, so with `--confcutdir tests/gpu` they need fewer packages.
"""

import os

import pytest
import torch

from pointweave.ops import backends


@pytest.fixture(autouse=True)
def device():
    torch.manual_seed(0)
    if torch.cuda.is_available():
        return "cuda"
    if os.environ.get("TRITON_INTERPRET") != "1":
        pytest.skip("no CUDA")
    return "cpu"


@pytest.fixture(params=["reference", "triton"])
def backend(request, device, monkeypatch):
    if request.param == "triton":
        pytest.importorskip("triton")
        if device == "cpu":
            pytest.skip("the setting makes no difference on a CPU")
    monkeypatch.setattr(backends, "TRITON", request.param == "triton")
