"""What can be shown of other devices on a CPU, with stand-ins for them."""

from contextlib import contextmanager
from unittest.mock import Mock

import pytest
import torch

import pointweave as pw
from pointweave.data.arrays import as_cloud
from pointweave.inference import devices
from pointweave.training import processes


@pytest.fixture
def gpu(monkeypatch):
    """Two GPUs that work, as far as choosing one can tell."""
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *shape, device=None, **options: ones(*shape, **options))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    answers = {"is_available": True, "device_count": 2, "mem_get_info": (8e9, 8e9), "memory_reserved": 0}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=answer))
    assert devices.choose_device(None).type == "cuda"


@pytest.mark.parametrize("fault", ["no kernel image", "only 100 MB"])
def test_a_gpu_that_cannot_be_used_is_passed_over_or_refused_in_a_line(gpu, fault, monkeypatch, capsys):
    if "MB" in fault:
        torch.cuda.mem_get_info.return_value = 1e8, 8e9
    else:
        monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(f"CUDA error: {fault}\nSearch for it")))
    assert devices.choose_device(None).type == "cpu"
    [line] = capsys.readouterr().err.splitlines()
    assert fault in line
    with pytest.raises(pw.PointweaveError, match=f"^cuda:1 .*{fault}.*--device"):
        devices.choose_device("cuda:1")


def test_the_named_gpu_is_the_one_that_is_seeded(monkeypatch):
    current, seeded = [0], []

    @contextmanager
    def switch(index):
        current.append(index)
        yield
        current.pop()

    monkeypatch.setattr(torch.accelerator, "device_index", switch)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: seeded.append((current[-1], seed)))
    devices.seed_device(torch.device("cuda:1"), 7)
    assert seeded == [(1, 7)]


def test_each_process_takes_its_own_gpu_and_cpu_runs_use_gloo(gpu, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(processes, "_many", str)
    assert [processes.find_processes(name) for name in (None, "cuda", "cpu")] == ["cuda:1", "cuda:1", "cpu"]
    assert processes.backend_of(torch.device("cpu")) == "gloo"


def test_an_input_tensor_is_widened_on_the_host():
    """Apple's GPU has no float64."""
    points = torch.rand(5, 3)
    on_gpu = Mock(
        spec=torch.Tensor, **{"detach.return_value.cpu.return_value": points, "double.side_effect": TypeError}
    )
    assert as_cloud(on_gpu).points.tolist() == points.tolist()
