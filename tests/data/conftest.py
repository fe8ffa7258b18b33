from dataclasses import replace

import pytest

from pointweave.data.benchmarks import BENCHMARKS


@pytest.fixture(autouse=True)
def _no_real_links(monkeypatch):
    for name, benchmark in BENCHMARKS.items():
        monkeypatch.setitem(BENCHMARKS, name, replace(benchmark, files=dict.fromkeys(benchmark.files, ())))
