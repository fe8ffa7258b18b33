"""The processes that train together. There is one, unless a launcher such as torchrun started more."""

import atexit
import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, its default arguments would hold on to the group.
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from pointweave.errors import PointweaveError
from pointweave.inference.devices import choose_device, usual_device
from pointweave.models import Network

_PATIENCE = timedelta(days=1)  # The first process may be downloading and reading a large data set.


class ProcessLost(PointweaveError):
    """Another process has gone, and has the real cause."""


class Processes:
    """One process alone."""

    rank, size, leads_machine = 0, 1, True

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        return module

    @contextmanager
    def explaining_loss(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if self.size == 1 or not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise ProcessLost(
                "lost touch with another process of this run; --resume goes on from the last save"
            ) from error

    def align(self, network: nn.Module) -> None:
        """Give everyone the leader's batch statistics."""

    def gather[T](self, value: T) -> list[T]:
        return [value]

    def part_of[T](self, items: Sequence[T]) -> Sequence[T]:
        """This process's run of the items. `join` puts the results back in order, each once."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def join[T](self, items: list[T]) -> list[T]:
        return [item for part in self.gather(items) for item in part]

    def by_leader[T](self, work: Callable[[], T]) -> T:
        """Only the leader does the work. Everyone gets its result, or its error."""
        return self._by(self.leads, work)[0]

    def leaders_first[T](self, work: Callable[[], T]) -> T:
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


class _Many(Processes):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if not dist.is_initialized():
            dist.init_process_group(backend_of(device))
        self.rank = dist.get_rank()
        self.size = dist.get_world_size()
        self.leads_machine = _local_rank() == 0
        self._hosts: Any = dist.new_group(backend="gloo", timeout=_PATIENCE)  # Talk that does not wait for a GPU.
        atexit.register(self._disband)

    @property
    def _group(self) -> Any:
        """For tensors. A program that had made the default group itself may have made it for GPUs alone."""
        return self._hosts if self.device.type == "cpu" else None

    def _disband(self) -> None:
        """Gloo's threads end with the last reference to their group. One that outlives Python aborts the process."""
        if dist.is_initialized():
            dist.destroy_process_group()
        del self._hosts
        gc.unfreeze()
        gc.collect()

    def share(self, module: nn.Module) -> nn.Module:
        is_ours = any(isinstance(part, Network) for part in module.children())
        return DistributedDataParallel(module, process_group=self._group, find_unused_parameters=not is_ours)

    def align(self, network: nn.Module) -> None:
        for values in network.buffers():
            dist.broadcast(values, 0, self._group)

    def gather[T](self, value: T) -> list[T]:
        values = [value] * self.size
        dist.all_gather_object(values, value, self._hosts)
        return values


_many = cache(_Many)


def backend_of(device: torch.device) -> str:
    """Left to itself, torch goes by the machine's GPU, even for a run on its CPU."""
    return "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"


def _local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def find_processes(device: str | None) -> Processes:
    """Each of several processes takes the GPU of its number. None falls back to the CPU, as the others might not."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Processes(choose_device(device))
    kind = usual_device() if device in (None, "auto") else device.partition(":")[0]
    own = f"cuda:{_local_rank() % (torch.cuda.device_count() or 1)}" if kind == "cuda" else kind
    return _many(choose_device(own))
