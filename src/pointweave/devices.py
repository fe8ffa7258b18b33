"""Where, and in what precision, a network runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from pointweave import ops
from pointweave.config import Precision
from pointweave.errors import PointweaveError


def choose_device(name: str | None) -> torch.device:
    """The device of that name, or by default CUDA, Apple's MPS or the CPU: the first that there is."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    present = ["cpu"]
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        present += [accelerator.type, *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name not in present:
        raise PointweaveError(f"there is no device {name!r} here: choose from {', '.join(present)}")
    return torch.device(name)


def autocast(device: torch.device, precision: str | None) -> torch.autocast:
    if precision not in ("fp32", "bf16", "fp16"):
        raise PointweaveError(f"unknown precision {precision!r}: choose fp32, bf16 or fp16")
    return torch.autocast(device.type, torch.float16 if precision == "fp16" else torch.bfloat16, precision != "fp32")


def training_precision(device: torch.device) -> Precision:
    if ops.has_native_bf16(device):
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"


def seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` would seed every kind of device, and takes a hundred times as long."""
    (torch.default_generator if device.type == "cpu" else torch.get_device_module(device)).manual_seed(seed)


def free_memory(device: torch.device) -> int:
    """In bytes. Apple's GPU shares the host's."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA has an exception of its own for this.
        if not isinstance(error, MemoryError) and not re.search("out of memory|allocate memory", str(error)):
            raise
        raise PointweaveError(f"out of memory; {remedy}") from error
