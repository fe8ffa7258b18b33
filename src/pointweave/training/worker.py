"""One of the processes that `launch` starts."""

import gc
import json
import os
import pickle
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path

import torch
import torch.distributed as dist

from pointweave.errors import PointweaveError
from pointweave.io.atomic import atomic_path
from pointweave.terminal import plain_warnings
from pointweave.training.launch import ERROR, ORDERS
from pointweave.training.processes import ProcessLost, backend_of


def _stop_with_parent() -> None:
    """Signals between processes would not do: on Windows they end one at once, before it can save."""
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written: this returns when the parent closes the pipe, or is gone.
    signal.raise_signal(signal.SIGTERM)


def main(folder: Path) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to all in the console. The parent passes it on.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    job, options, sys.path[:], modules = pickle.loads((folder / ORDERS).read_bytes())
    for module in modules:
        import_module(module)
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    meeting = dist.FileStore(str(folder / "meeting"), size)
    dist.init_process_group(backend_of(torch.device(job.device)), store=meeting, rank=rank, world_size=size)
    try:
        with plain_warnings():
            job.train(**options)
    except PointweaveError as error:
        if not isinstance(error, ProcessLost):
            with atomic_path(folder / ERROR) as temporary:
                temporary.write_text(json.dumps(str(error)))
        return 1
    return 0


if __name__ == "__main__":
    gc.set_threshold(100_000)
    raise SystemExit(main(Path(sys.argv[1])))
