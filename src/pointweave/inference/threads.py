"""Work that is shared out whole: a block, a tile or a few views to a thread. That beats sharing each operator."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

import torch

from pointweave.inference.devices import free_memory

_THREAD_BYTES = 700e6  # What one may need for a block.


def usable_threads() -> int:
    return max(min(torch.get_num_threads(), int(free_memory(torch.device("cpu")) / _THREAD_BYTES)), 1)


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """In its threads, operators do not spread over further ones."""
    usual = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=run_alone)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(usual)  # Or any thread that starts later would be left with one.


def run_alone() -> None:
    torch.get_num_threads()  # A thread's first call takes up the program's setting.
    torch.set_num_threads(1)


def mapped[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with that many items in the works at a time."""
    if threads == 1:
        yield from map(function, items)
        return
    with thread_pool(threads) as pool:
        started: deque[Future[R]] = deque()
        for item in items:
            started.append(pool.submit(copy_context().run, function, item))
            if len(started) > threads:
                yield started.popleft().result()
        yield from (future.result() for future in started)
