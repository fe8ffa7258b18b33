"""Starting several processes of one run on this machine. Each is `python -m pointweave.training.worker`."""

import json
import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from pointweave.errors import PointweaveError
from pointweave.inference.devices import choose_device
from pointweave.models.registry import module_of, users_modules
from pointweave.training.job import TrainingJob
from pointweave.training.signals import handling_stops, stop

ORDERS, ERROR = "orders.pickle", "error.json"
_MOST_CPU_PROCESSES = 64
_GRACE = 5.0  # Seconds for the others to end, after one has failed.


def _check_count(devices: int, device: torch.device) -> None:
    if "WORLD_SIZE" in os.environ:
        raise PointweaveError("the launcher has started the processes already: leave out --devices")
    most = (
        _MOST_CPU_PROCESSES
        if device.type == "cpu"
        else 1
        if device.index is not None
        else torch.accelerator.device_count()
    )
    if not isinstance(devices, int) or not 1 <= devices <= most:
        raise PointweaveError(f"--devices must be from 1 to {most} on {device}, not {devices!r}")


def _modules_to_import(job: TrainingJob) -> list[str]:
    """Those that register users' networks here. One that a script or notebook defines exists nowhere else."""
    if (name := job.settings.get("model")) and module_of(name) == "__main__":
        raise PointweaveError(f"several processes must import {name}: move its class from the script to a module")
    return sorted(users_modules() - {"__main__"})


def launch(job: TrainingJob, devices: int, options: dict[str, Any]) -> None:
    """Call `job.train(**options)` in each process. They meet in a private folder, and talk over loopback."""
    _check_count(devices, device := choose_device(job.device))
    modules = _modules_to_import(job)
    job = replace(job, device=device.type)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    defaults = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback} if os.name == "posix" else {}
    threads = max(torch.get_num_threads() // devices, 1)
    common = {"WORLD_SIZE": devices, "LOCAL_WORLD_SIZE": devices, "OMP_NUM_THREADS": threads}
    workers: list[subprocess.Popen[bytes]] = []
    signals: list[int] = []

    def pass_on(number: int) -> None:
        signals.append(number)
        for worker in workers:
            _ask_to_stop(worker)

    with TemporaryDirectory() as folder, handling_stops(pass_on):
        Path(folder, ORDERS).write_bytes(pickle.dumps((job, options, sys.path, modules)))
        try:
            for rank in range(devices):
                own = {name: str(value) for name, value in (common | {"RANK": rank, "LOCAL_RANK": rank}).items()}
                command = sys.executable, "-P", "-m", "pointweave.training.worker", folder
                environment = defaults | os.environ | own
                workers.append(
                    subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
                )
            failure = _wait(workers)
        finally:
            for worker in workers:
                with worker:  # Closes its pipe, and waits.
                    worker.kill()
        if Path(folder, ERROR).exists():
            raise PointweaveError(json.loads(Path(folder, ERROR).read_text()))
    if signals:
        raise stop(signals[0])
    if failure:
        raise PointweaveError(f"a training process ended with status {failure}; --resume goes on from the last save")


def _ask_to_stop(worker: subprocess.Popen[bytes]) -> None:
    assert worker.stdin is not None
    worker.stdin.close()


def _wait(workers: list[subprocess.Popen[bytes]]) -> int:
    """The status of the first to fail, or 0."""
    failure = 0
    deadline = float("inf")
    while True:
        statuses = [worker.poll() for worker in workers]
        if not failure and (failure := min(filter(None, statuses), default=0)):
            deadline = time.monotonic() + _GRACE
        if None not in statuses or time.monotonic() > deadline:
            return failure
        time.sleep(0.02)
