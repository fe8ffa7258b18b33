from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def shared():
    """Real data and sample files, which are kept beside the checkout because their terms bar copying them in."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
