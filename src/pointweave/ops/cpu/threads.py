"""Running a kernel on torch's threads. All of the kernels' threading is here."""

import ctypes
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import torch
from torch import Tensor

from pointweave.ops.cpu.crowding import Crowding
from pointweave.ops.cpu.internals import openmp_entry

_Job = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# Torch's OpenMP threads spin between operators and starve any others, so on Linux the kernels borrow them.
# Elsewhere each call has a pool of its own: one that outlived the call would hang after a fork.
_openmp = openmp_entry()
_woke_openmp = False
_known_to_python: set[int] = set()
_crowding = Crowding() if _openmp and os.environ.get("OMP_DYNAMIC", "").lower() != "false" else None


def _after_fork() -> None:
    """A child has none of its parent's threads, and OpenMP would wait for them for ever."""
    global _openmp
    _openmp = None
    if _woke_openmp:
        torch.set_num_threads(1)


if _openmp:
    os.register_at_fork(after_in_child=_after_fork)


def _free_threads() -> int:
    threads = torch.get_num_threads()
    return min(threads, _crowding.free_cores()) if _crowding and threads > 1 else threads


@contextmanager
def giving_way() -> Iterator[None]:
    """Kernels always leave alone the cores that other programs keep busy. In this block torch's operators do too.

    Only the main thread changes their number, as threads share it.
    """
    may_change = not torch.compiler.is_compiling() and threading.current_thread() is threading.main_thread()
    if not may_change or (free := _free_threads()) == (threads := torch.get_num_threads()):
        yield
        return
    torch.set_num_threads(free)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _keep_thread_state() -> None:
    """Python makes and frees a state for a foreign thread at each callback, which is a third of a launch's cost."""
    if (thread := threading.get_ident()) not in _known_to_python:
        _known_to_python.add(thread)
        ctypes.pythonapi.PyGILState_Ensure()


def _for_kernel(values: tuple[Any, ...]) -> tuple[Any, ...]:
    items = [_as_array(x) if isinstance(x, Tensor) else _for_kernel(x) if isinstance(x, tuple) else x for x in values]
    return tuple(items) if type(values) is tuple else type(values)(*items)


def _as_array(x: Tensor) -> Any:
    if x.dtype is not torch.float32:
        x = x.float() if x.is_floating_point() else x.long()
    return x.contiguous().numpy()


def launch(compiled: Any, rows: int, *args: Any, grain: int = 1) -> list[Any]:
    """Run a kernel over `rows`, on torch's number of threads but at least `grain` rows each. List what they return.

    Call it with gradients off. Tensors arrive in the kernel as contiguous float32 or int64 arrays, also
    inside named tuples.
    """
    global _woke_openmp
    args = _for_kernel(args)
    parts = min(torch.get_num_threads(), rows // grain)
    if parts <= 1:
        return [compiled(0, rows, *args)]
    results: list[Any] = [None] * parts
    waiting = iter(range(parts))
    started, errors, context = set(), [], copy_context()
    lasting = _openmp and threading.current_thread() is threading.main_thread()  # Others' workers end with them.

    def work(_: object) -> None:
        try:
            started.add(threading.get_ident())
            if lasting:
                _keep_thread_state()
            for part in waiting:
                results[part] = context.copy().run(compiled, rows * part // parts, rows * (part + 1) // parts, *args)
        except BaseException as error:  # Ctrl-C too: nothing can be raised through OpenMP.
            errors.append(error)

    if _openmp:
        _woke_openmp = True
        _openmp(_Job(work), None, _free_threads(), 0)
        if threading.get_ident() not in started:  # Ctrl-C came just as the callback began, and ctypes dropped it.
            raise KeyboardInterrupt
    else:
        with ThreadPoolExecutor(parts) as pool:
            pool.map(work, range(parts))
    if errors:
        raise errors[0]
    return results
