"""The choice of back end, and what can be shown of the GPU's code without one."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from ops.cases import ARGUMENTS, errors, run
from torch.nn.attention import SDPBackend, sdpa_kernel

import pointweave as pw
from pointweave import PointweaveError, ops
from pointweave.data.shapes import make_shape
from pointweave.inference import inputs
from pointweave.ops import backends, cpu, fused_attention, reference


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_unknown_back_end_is_refused(monkeypatch):
    monkeypatch.setenv("POINTWEAVE_BACKEND", "fast")
    with pytest.raises(PointweaveError, match="'fast': choose auto, reference or triton"):
        backends._read_setting()


def test_triton_is_refused_where_it_is_missing(monkeypatch):
    monkeypatch.setenv("POINTWEAVE_BACKEND", "triton")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(PointweaveError, match="needs Triton"):
        backends._read_setting()


@pytest.mark.parametrize(("setting", "backend"), [("auto", cpu), ("triton", cpu), ("reference", reference)])
def test_the_setting_on_a_cpu(setting, backend, monkeypatch):
    monkeypatch.setattr(backends, "SETTING", setting)
    assert backends.backend_for(torch.ones(1)) is backend


def test_only_cuda_tensors_import_triton():
    pytest.importorskip("triton")
    script = """
import sys, torch
from pointweave import layers, ops
layers.EdgeConv(3, 8)(torch.randn(2, 30, 3)).sum().backward()
print("triton" in sys.modules)
with torch._subclasses.FakeTensorMode():
    print(ops.backend_for(torch.empty(1, device="cuda")).__name__)
"""
    assert python("-c", script, POINTWEAVE_BACKEND="triton").split() == ["False", "pointweave.ops.cuda"]


def test_cuda_takes_the_reference_without_triton(monkeypatch):
    monkeypatch.setattr(backends, "TRITON", False)
    with torch._subclasses.FakeTensorMode():
        assert backends.backend_for(torch.empty(1, device="cuda")) is reference


@pytest.mark.parametrize(("triton", "is_recording"), [(False, False), (True, False), (False, True)])
def test_cuda_samples_on_the_host_unless_triton_or_a_graph_takes_over(triton, is_recording, monkeypatch):
    monkeypatch.setattr(backends, "TRITON", triton)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: is_recording)
    with torch._subclasses.FakeTensorMode():
        assert backends.samples_on_host(torch.empty(1, 9, 3, device="cuda")) == (not triton and not is_recording)
    assert not backends.samples_on_host(torch.empty(1, 9, 3))


def test_only_a_programs_first_objects_are_spared_compilation_and_only_while_they_are_answered(monkeypatch):
    model, spared, real = pw.load("tcenet-modelnet40"), [], ops.global_pool
    monkeypatch.setattr(inputs, "_first_objects", inputs._FirstObjects())
    monkeypatch.setattr(ops, "global_pool", lambda x: spared.append(backends.backend_for(x) is not cpu) or real(x))
    for _ in range(5):
        for _ in model.predict_each([torch.randn(50, 3)]):
            assert backends.backend_for(torch.ones(1)) is cpu
    assert spared == [True] * 4 + [False]


def test_a_first_prediction_compiles_nothing_and_answers_alike(tmp_path):
    np.save(file := tmp_path / "mug.npy", make_shape("mug", np.random.default_rng(0), 5000).points)
    command = "-m", "pointweave", "predict", "modelnet40", file, "--json"
    answer = json.loads(python(*command, OMP_NUM_THREADS="2", NUMBA_CACHE_DIR=str(tmp_path / "kernels")))
    wanted = pw.load("modelnet40").predict(file)
    assert (answer["label"], answer["confidence"]) == (wanted.label, pytest.approx(wanted.confidence, abs=0.01))
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 131, 37), (1, 1100, 4)])
def test_fused_attention_equals_reference(size):
    arguments = ARGUMENTS["offset_attention"](*size)
    wanted = run(reference.offset_attention, arguments, torch.float64)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        assert max(errors(run(fused_attention.offset_attention, arguments, torch.float32), wanted)) < 2e-5
        rounded = run(torch.autocast("cpu")(fused_attention.offset_attention), arguments, torch.bfloat16)
    assert max(errors(rounded, wanted)) < 0.05


def test_fused_attention_compiles_whole():
    arguments = ARGUMENTS["offset_attention"](2, 20, 5)
    found = run(
        torch.compile(fused_attention.offset_attention, fullgraph=True, backend="aot_eager"), arguments, torch.float32
    )
    assert max(errors(found, run(reference.offset_attention, arguments, torch.float64))) < 2e-5


def test_triton_kernels_in_the_interpreter():
    """Triton reads its switch on import, so this takes a process of its own."""
    pytest.importorskip("triton")
    file = Path(__file__).parents[1] / "gpu/test_kernels.py"
    report = python(
        "-m", "pytest", "-q", "--confcutdir", file.parent, file, TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES=""
    )
    assert "passed" in report and "skipped" not in report


@pytest.mark.parametrize("capability", [pytest.param(80, marks=pytest.mark.slow), 90])
def test_triton_kernels_compile(capability, monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    target, cuda, built = (
        triton.backends.compiler.GPUTarget("cuda", capability, 32),
        import_module("pointweave.ops.cuda"),
        [],
    )
    # Triton keeps what it has compiled by device, so each target is a device of its own.
    driver = Mock(**{"get_current_target.return_value": target, "get_current_device.return_value": capability})
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)

    def build(kernel, grid, *args, **constants):
        built.append(kernel.run(*args, grid=grid, warmup=True, **{"enable_fp_fusion": True} | constants).asm)

    for module in cuda.sampling, cuda.neighbours, cuda.edge_pool, cuda.edge_layer, cuda.encoding:
        monkeypatch.setattr(module, "launch", build)
    points, (edges, pooling) = torch.randn(2, 1024, 3), ARGUMENTS["pool_edges"](2, 7, 5)
    cuda.farthest_point_sample(points, 512)
    cuda.knn(points, points, 20)
    run(cuda.pool_edges, (edges, pooling), torch.bfloat16)
    run(cuda.pool_edges, (edges, pooling._replace(measure=False)), torch.float32)
    *layer, own, value_weight, value_bias, weight, pooling = ARGUMENTS["pool_encoded_edges"](2, 7, 64)
    for summed in False, True:
        encode = torch.autocast("cpu")(lambda *rest: cuda.pool_encoded_edges(*rest[:2], own, *rest[2:]))
        run(encode, (*layer, value_weight, value_bias, weight, pooling, summed), torch.float32)
    assert len(built) == 18
    assert all(code["cubin"] and f"sm_{capability}" in code["ptx"] for code in built)
    assert "fma.rn.f32" not in built[0]["ptx"]  # Sampling must round as the reference does.
