"""The processes that train together. There is one, unless a launcher such as torchrun started more."""

import atexit
import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, its default arguments would hold on to the group.
from torch import nn

from pointweave.errors import PointweaveError

T = TypeVar("T")
_PATIENCE = timedelta(days=1)  # The first process may be downloading and reading a large data set.


class TeamBroken(PointweaveError):
    """Another process has gone, and has the real cause."""


class Team:
    """A team of one."""

    rank, size, leads_machine = 0, 1, True

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @contextmanager
    def sharing(self) -> Iterator[Callable[[nn.Module], nn.Module]]:
        """Yields a function that wraps a module, so that its gradients are averaged over the team."""
        yield lambda module: module

    @contextmanager
    def explaining_loss(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if self.size == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise TeamBroken(
                "lost touch with another process of this run; --resume goes on from the last save"
            ) from error

    def align(self, network: nn.Module) -> None:
        """Give everyone the leader's batch statistics."""

    def gather(self, value: T) -> list[T]:
        return [value]

    def part_of(self, items: Sequence[T]) -> Sequence[T]:
        """This process's run of the items. `join` puts the results back in order, each once."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def join(self, items: list[T]) -> list[T]:
        return [item for part in self.gather(items) for item in part]

    def by_leader(self, work: Callable[[], T]) -> T:
        """Only the leader does the work. Everyone gets its result, or its error."""
        return self._by(self.leads, work)[0]

    def leaders_first(self, work: Callable[[], T]) -> T:
        """Everyone does the work: the leader, then one process on each other machine, then the rest from the cache."""
        results: list[T] = []
        for turn in self.leads, self.leads_machine, True:
            self._by(turn and not results, lambda: results.append(work()))
        return results[0]

    def _by(self, takes_part: bool, work: Callable[[], Any]) -> list[Any]:
        try:
            outcome = work() if takes_part else None
        except PointweaveError as error:
            outcome = error
        outcomes = self.gather(outcome)
        for failure in (one for one in outcomes if isinstance(one, PointweaveError)):
            raise failure
        return outcomes


class _Many(Team):
    def __init__(self, device: torch.device) -> None:
        from accelerate import Accelerator

        self._accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no")
        super().__init__(torch.device("cpu") if device.type == "cpu" else self._accelerator.device)
        self.rank, self.size = self._accelerator.process_index, self._accelerator.num_processes
        self.leads_machine = self._accelerator.is_local_main_process
        self._hosts = dist.new_group(backend="gloo", timeout=_PATIENCE)  # Talk that does not wait for a GPU.
        atexit.register(self._disband)

    def _disband(self) -> None:
        """Gloo's threads end with the last reference to their group. One that outlives Python aborts the process."""
        self._accelerator.end_training()
        del self._hosts
        gc.unfreeze()
        gc.collect()

    @contextmanager
    def sharing(self) -> Iterator[Callable[[nn.Module], nn.Module]]:
        try:
            yield self._accelerator.prepare
        finally:
            self._accelerator.free_memory()

    def align(self, network: nn.Module) -> None:
        for values in network.buffers():
            dist.broadcast(values, 0)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        dist.all_gather_object(values, value, self._hosts)
        return values


_many = cache(_Many)


def find_team(device: torch.device) -> Team:
    return _many(device) if int(os.environ.get("WORLD_SIZE", 1)) > 1 else Team(device)
