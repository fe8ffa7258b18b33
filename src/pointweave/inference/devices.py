"""Where, and in what precision, a network runs."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from pointweave import ops
from pointweave.config.terms import Precision
from pointweave.errors import PointweaveError
from pointweave.terminal import say

_LEAST_MEMORY = 2**29  # Bytes. With less free, a GPU has no room for its libraries and one small batch.


def choose_device(name: str | None) -> torch.device:
    """The device of that name, or by default CUDA, Apple's MPS or the CPU: the first that there is, and that works."""
    if name in (None, "auto"):
        device = torch.device(usual_device())
        if fault := _fault_of(device):
            say(f"Using the CPU, as {device} {fault}.")
            return torch.device("cpu")
        return device
    present = ["cpu"]
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        present += [accelerator.type, *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name not in present:
        raise PointweaveError(f"there is no device {name!r} here: choose from {', '.join(present)}")
    if fault := _fault_of(device := torch.device(name)):
        raise PointweaveError(f"{name} {fault}; choose another --device, such as cpu")
    return device


def usual_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


def _fault_of(device: torch.device) -> str | None:
    """torch also lists a GPU that is too old for its build, or that other programs have filled."""
    if device.type == "cpu":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # torch would say the same in a dozen lines.
            torch.ones(1, device=device).add(1).item()
        free = free_memory(device)
    except RuntimeError as error:
        return f"cannot be used ({str(error).strip().partition('\n')[0]})"
    if device.type == "cuda" and free + torch.cuda.memory_reserved(device) < _LEAST_MEMORY:
        return f"has only {free / 1e6:.0f} MB free"
    return None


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
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        with torch.accelerator.device_index(device.index):  # It is the current device that gets seeded.
            torch.get_device_module(device).manual_seed(seed)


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
