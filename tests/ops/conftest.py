import pytest

from pointweave.ops import backends


@pytest.fixture(params=["auto", "reference"])
def each_backend(request, monkeypatch):
    """Run a test on the kernels, and again on their plain twins."""
    monkeypatch.setattr(backends, "SETTING", request.param)
