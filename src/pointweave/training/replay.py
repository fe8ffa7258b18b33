"""Steps as CUDA graphs. A step is over a thousand small kernels, which Python launches slower than a GPU runs them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pointweave.inference.devices import free_memory
from pointweave.training.plan import Batch

Step = Callable[[Batch], Tensor]
_REHEARSALS = 2  # Kernels compile and optimisers make their state in these, which a graph must not repeat.


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch
    loss: Tensor


class Replay:
    """Records a step once for each shape of batch. All else that varies must be a tensor, changed in place."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._calls = Counter[torch.Size]()
        self._recordings: dict[torch.Size, _Recording] = {}

    def run(self, step: Step, batch: Batch) -> Tensor:
        shape = batch.clouds.shape
        with torch.cuda.device(self._device):
            if self._calls[shape] == _REHEARSALS and self._has_room():
                self._recordings[shape] = self._record(step, batch)
            self._calls[shape] += 1
            if not (recording := self._recordings.get(shape)):
                return self._rehearse(step, batch)
            for place, values in zip(recording.batch, batch, strict=True):
                if place is not None and values is not None:
                    place.copy_(values)
            recording.graph.replay()
            return recording.loss.clone()

    def _has_room(self) -> bool:
        """Graphs keep their memory apart. A step too large to hold twice keeps the GPU busy without them."""
        return torch.cuda.memory_reserved() < free_memory(self._device)

    def _rehearse(self, step: Step, batch: Batch) -> Tensor:
        """On the stream that records, as CUDA's libraries set themselves up for each stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = step(batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss

    def _record(self, step: Step, batch: Batch) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        own = Batch._make(None if x is None else x.clone() for x in batch)
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            return _Recording(graph, own, step(own))
