"""Who works on a survey's tiles: this machine's threads, or the workers of a dask cluster."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pointweave.errors import PointweaveError, blaming, needing_extra
from pointweave.inference.scenes.tiles import Means
from pointweave.inference.threads import run_alone, thread_pool, usable_threads

type Job[T] = Callable[[Means], T]
_CONNECTING_SECONDS = 20


def _attempt[T](job: Job[T], name: str, means: Means) -> T | PointweaveError:
    try:
        with blaming(name, MemoryError):
            return job(means)
    except PointweaveError as error:
        if Path(name).stem not in str(error):
            error.args = (f"{name}: {error}",)
        return error


class Workers:
    """This machine's threads. With fewer jobs than threads, each job gets several."""

    def __init__(self, temp_dir: Path | None = None, advance: Callable[[int], None] | None = None) -> None:
        self.temp_dir, self._advance = temp_dir, advance
        self.size = usable_threads()

    def run[T](self, jobs: Sequence[Job[T]], names: Sequence[str]) -> Generator[T | PointweaveError]:
        """Each job's result, in order. `names` are their files'."""
        at_once = min(self.size, len(jobs))
        if at_once <= 1:
            yield from map(partial(_attempt, means=Means(self.size, self.temp_dir, self._advance)), jobs, names)
            return
        is_over = threading.Event()

        def advance(points: int) -> None:
            if is_over.is_set():
                raise CancelledError
            if self._advance:
                self._advance(points)

        with thread_pool(at_once) as pool:
            try:
                yield from pool.map(
                    partial(_attempt, means=Means(self.size // at_once, self.temp_dir, advance)), jobs, names
                )
            finally:
                is_over.set()


def _attempt_alone[T](job: Job[T], name: str, means: Means) -> T | PointweaveError:
    run_alone()
    return _attempt(job, name, means)


class Cluster(Workers):
    """Each thread of a worker takes one job. Dask gives a lost worker's jobs to the others."""

    def __init__(self, client: Any, temp_dir: Path | None) -> None:
        self._client, self.temp_dir = client, temp_dir and temp_dir.absolute()

    @property
    def size(self) -> int:  # type: ignore[override]
        with self._connected():
            return max(sum(self._client.nthreads().values()), 1)

    def run[T](self, jobs: Sequence[Job[T]], names: Sequence[str]) -> Generator[T | PointweaveError]:
        from distributed import KilledWorker

        with self._connected():
            futures = [
                self._client.submit(partial(_attempt_alone, job, name, Means(1, self.temp_dir)), pure=False)
                for job, name in zip(jobs, names, strict=True)
            ]
            for name in names:
                try:
                    yield futures.pop(0).result()
                except KilledWorker:
                    yield PointweaveError(f"{name}: every worker that took it has died; they may lack memory")

    @contextmanager
    def _connected(self) -> Iterator[None]:
        from distributed.client import FutureCancelledError

        with blaming("lost the scheduler; run the command again to go on", FutureCancelledError, CancelledError):
            yield


@contextmanager
def workers_at(scheduler: str | None, temp_dir: Path | None, advance: Callable[[int], None]) -> Iterator[Workers]:
    """`scheduler` is an address, or the file in which a scheduler has left it. This process listens on no port."""
    if scheduler is None:
        yield Workers(temp_dir, advance)
        return
    with needing_extra("cluster", "--scheduler"):
        from distributed import Client
    where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    with blaming(f"--scheduler {scheduler}", ValueError):
        client = Client(**where, timeout=_CONNECTING_SECONDS, set_as_default=False, direct_to_workers=False)
    with client:
        yield Cluster(client, temp_dir)
