"""The examples in the manual that need no data."""

import re
from pathlib import Path

import pytest

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/layers.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_layer_examples_run_and_their_assertions_hold(number):
    exec(EXAMPLES[number], {})
