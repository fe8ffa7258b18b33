"""Which back end runs an operator. `POINTWEAVE_BACKEND` is read once, on import."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any, cast

import torch
from torch import Tensor

from pointweave.errors import PointweaveError
from pointweave.ops import cpu, reference
from pointweave.ops.cpu.runtime import NotCompiledError, may_compile

_USE_TRITON = ("triton",)  # Add "auto" once the kernels have passed on a real GPU.
# On torch 2.11, which `make gpu` supports, export fails and `is_exporting()` is true under `torch.compile`.
_CAN_EXPORT = torch.__version__ >= "2.12"
_FEW_ROWS = 4096  # Plain PyTorch holds the distances between all of them.
_cpu = ContextVar[ModuleType]("cpu", default=cpu)


def _read_setting() -> str:
    setting = os.environ.get("POINTWEAVE_BACKEND") or "auto"
    if setting not in ("auto", "reference", "triton"):
        raise PointweaveError(f"POINTWEAVE_BACKEND cannot be {setting!r}: choose auto, reference or triton")
    if setting == "triton" and not find_spec("triton"):
        raise PointweaveError("POINTWEAVE_BACKEND=triton needs Triton, which comes with PyTorch for CUDA on Linux")
    return setting


SETTING = _read_setting()
TRITON = SETTING in _USE_TRITON and find_spec("triton") is not None


def is_exporting() -> bool:
    """Whether a graph is being recorded to run elsewhere, where only torch's own operators exist."""
    return (_CAN_EXPORT and torch.compiler.is_exporting()) or torch.jit.is_tracing()


def samples_on_host(points: Tensor) -> bool:
    """Plain PyTorch launches ten kernels for each pick, which takes a GPU far longer than the trip to the CPU."""
    if SETTING != "auto" or is_exporting() or points.dtype != torch.float32:
        return False
    return points.is_mps or (points.is_cuda and not TRITON and not torch.cuda.is_current_stream_capturing())


@contextmanager
def sparing_compilation() -> Iterator[None]:
    """For a job of moments. Small inputs take plain PyTorch where a kernel would have to be compiled."""
    token = _cpu.set(_SPARING)
    try:
        yield
    finally:
        _cpu.reset(token)


def _sparing(name: str) -> Callable[..., Any]:
    def without_compiling(*inputs: Any) -> Any:
        may_compile.set(False)
        return getattr(cpu, name)(*inputs)

    def call(*inputs: Any) -> Any:
        tensors = (x for one in inputs for x in (one if isinstance(one, tuple) else [one]))
        rows = max((x.shape[1] for x in tensors if isinstance(x, Tensor) and x.dim() == 3), default=0)
        if rows > _FEW_ROWS and name != "farthest_point_sample":  # It alone needs no more memory than its kernel.
            return getattr(cpu, name)(*inputs)
        try:
            return copy_context().run(without_compiling, *inputs)
        except NotCompiledError:
            return getattr(reference, name)(*inputs)

    return call


_SPARING = cast(ModuleType, SimpleNamespace({name: _sparing(name) for name in cpu.__all__}))


def _cpu_backend() -> ModuleType:
    return cpu if torch.compiler.is_compiling() else _cpu.get()  # The compiler cannot read a context variable.


def backend_for(x: Tensor, *, float64: bool = False) -> ModuleType:
    """`float64` says that the operator has a CPU kernel for that type too."""
    if SETTING == "reference" or is_exporting() or x.numel() == 0:
        return reference
    if x.is_cpu:
        autocast = x.dtype == torch.bfloat16 and torch.is_autocast_enabled("cpu")
        has_kernel = x.dtype == torch.float32 or autocast or (float64 and x.dtype == torch.float64)
        return _cpu_backend() if has_kernel else reference
    if TRITON and x.is_cuda and x.dtype != torch.float64:
        from pointweave.ops import cuda

        return cuda
    return reference
