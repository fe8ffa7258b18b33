"""How many cores other programs leave free. Threads that wait for each other are slower than one if they share any."""

import math
import os
import time
from typing import NamedTuple

import psutil

_WINDOW = 0.25  # Seconds. The system counts in hundredths.
_TAKEN = 0.35  # A program that has this share of a core would take all of it, were our threads not in its way.


class _Reading(NamedTuple):
    clock: float
    foreign: float  # The seconds that other programs have run on our cores, but for those that give way themselves.
    cores: int


def _read() -> _Reading:
    cores = os.sched_getaffinity(0)
    busy = sum(own.user + own.system for core, own in enumerate(psutil.cpu_times(percpu=True)) if core in cores)
    return _Reading(time.monotonic(), busy - time.process_time(), len(cores))


class Crowding:
    """For Linux."""

    def __init__(self) -> None:
        self._last = _read()
        self._free = self._last.cores

    def free_cores(self) -> int:
        if time.monotonic() > (before := self._last).clock + _WINDOW:
            self._last = now = _read()
            load = (now.foreign - before.foreign) / (now.clock - before.clock)
            self._free = max(now.cores - max(math.ceil(load - _TAKEN), 0), 1)
        return self._free
