"""Kernels under threads, in forked workers, on other processors, and from the cache."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from pointweave.layers import ChannelEncoder
from pointweave.ops.cpu import simd, threads


@pytest.fixture
def job():
    layer, points = ChannelEncoder(3, 32).eval(), torch.randn(4, 300, 3)
    return torch.no_grad()(lambda: layer(points, points))


@pytest.fixture
def restore_threads():
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)


def test_eight_threads_get_one_answer(job):
    wanted = job()
    with ThreadPoolExecutor(8) as pool:
        assert all(torch.equal(found, wanted) for found in pool.map(lambda _: job(), range(40)))


@pytest.mark.parametrize("count", [1, 3, 7])
@pytest.mark.parametrize("openmp", [threads._openmp, None])
def test_thread_count_and_kind_do_not_change_the_answer(job, count, openmp, monkeypatch, restore_threads):
    wanted = job()
    monkeypatch.setattr(threads, "_openmp", openmp)
    torch.set_num_threads(count)
    assert torch.equal(job(), wanted)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_after_the_parent_has_used_its_threads(job, restore_threads):
    torch.set_num_threads(2)
    wanted, fork = job(), multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: sys.exit(not torch.equal(job(), wanted)), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    loader = torch.utils.data.DataLoader(
        range(4), collate_fn=lambda _: job(), num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert [torch.equal(found, wanted) for found in loader] == [True] * 4


def test_an_error_on_a_thread_reaches_the_caller(restore_threads):
    def failing(start, stop):
        raise KeyboardInterrupt

    torch.set_num_threads(2)
    with pytest.raises(KeyboardInterrupt):
        threads.launch(failing, 2)


def test_a_second_process_compiles_nothing(job):
    job()
    script = """
import torch
from pointweave.layers import ChannelEncoder
from pointweave.ops.cpu import edge_layer
ChannelEncoder(3, 32).eval()(*torch.randn(2, 4, 300, 3))
print(len(edge_layer._forward.stats.cache_hits), len(edge_layer._forward.stats.cache_misses))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "0"]


@pytest.mark.skipif(simd.LANES != 16, reason="the other tests already run on narrow vectors")
def test_kernels_on_a_processor_with_only_avx2():
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"}
    files = [Path(__file__).with_name(name) for name in ("test_kernels.py", "test_search.py")]
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *files], env=os.environ | avx2, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
