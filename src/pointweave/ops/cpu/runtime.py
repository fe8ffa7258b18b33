"""How kernels are compiled, cached and given memory."""

import ctypes
import functools
import hashlib
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from pointweave.ops.cpu.internals import compile_function, event
from pointweave.ops.cpu.simd import lanes

Array = Any  # A NumPy array inside a kernel, where `simd` gives indexing a meaning that NumPy's stubs do not know.

_FOLDER = Path(__file__).parent
# Numba notices a change to a kernel's own file only, not to the helpers that it calls. So name the cache after all.
_SOURCES = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(_FOLDER.glob("*.py")))).hexdigest()[:16]


def helper(function: Callable[..., Any], *, fused: bool = True) -> Any:
    """Compile a function that only kernels call, and that makes no array.

    It counts no references. Numba otherwise leaves atomic counts inside loops, at 25 cycles each, so hot loops
    belong in helpers.
    """
    return _compile(function, fused, no_cpython_wrapper=True, counts_references=False)


def allocator(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that makes or returns arrays."""
    return _compile(function, True, no_cpython_wrapper=True, counts_references=True)


def kernel(function: Callable[..., Any], *, fused: bool = True, allocates: bool = True) -> Any:
    """Compile `function(start, stop, ...)`, which works on a range of rows, once for this machine."""
    compiled = _compile(function, fused, nogil=True, counts_references=allocates)
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(users_folder or _FOLDER / "__pycache__", f"kernels-{_SOURCES}"))
    with suppress(RuntimeError):  # With nowhere to write, compile in each process.
        compiled.enable_caching()
    numba.config.CACHE_DIR = users_folder
    return compiled


lean_kernel = functools.partial(kernel, allocates=False)  # Like a helper, it counts no references.


def _compile(function: Callable[..., Any], fused: bool, **options: bool) -> Any:
    fastmath = {"contract"} if fused else False
    return compile_function(function, fastmath=fastmath, error_model="numpy", **options)


class NotCompiledError(Exception):
    """A kernel is neither loaded nor in the cache."""


may_compile = ContextVar("may_compile", default=True)


class _Refusal(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if not may_compile.get():
            raise NotCompiledError

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Refusal())


def empty(*shape: int) -> Tensor:
    """A float32 tensor on a cache-line boundary. NumPy asks for huge pages, so it faults far less than torch's."""
    memory = np.empty(math.prod(shape) + 16, np.float32)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64
    return torch.from_numpy(np.ndarray(shape, np.float32, memory, skip))


@allocator
def scratch(rows: int, columns: int) -> Array:
    """Working memory for a kernel, on a cache-line boundary."""
    memory = np.empty(rows * columns + 16, np.float32)
    skip = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + rows * columns].reshape((rows, columns))


@allocator
def cleared(rows: int, columns: int) -> Array:
    memory = scratch(rows, columns)
    clear(memory)
    return memory


@helper
def clear(matrix: Array) -> None:
    for row in range(len(matrix)):
        for c in lanes(matrix.shape[1]):
            matrix[row, c] = 0


@helper
def rows_in(cloud: int, size: int, start: int, stop: int) -> tuple[int, int]:
    """The part of a range over all clouds' rows that falls in one cloud of `size` rows."""
    return max(start - cloud * size, 0), min(stop - cloud * size, size)


def lengths_of(points: Tensor, lengths: Tensor | None) -> Array:
    """How many of each cloud's rows are points, and not padding."""
    return np.array([points.shape[1]] * points.shape[0] if lengths is None else lengths.tolist(), np.int64)


def rows_of(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


def grain_for(x: Tensor) -> int:
    """The fewest rows of `x` that repay waking a thread, for a kernel that only streams through them."""
    return -(-(1 << 17) // x.shape[-1])


def add_up(parts: Sequence[Array]) -> Tensor:
    """Add the threads' partial sums, in a fixed order so that runs repeat exactly."""
    return torch.from_numpy(functools.reduce(operator.iadd, parts))
