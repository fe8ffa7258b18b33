"""Where, and in what precision, a network runs."""

import torch

from pointweave.errors import PointweaveError


def choose_device(name: str | None) -> torch.device:
    """The device of that name, or CUDA where there is one and otherwise the CPU."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu"]
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        present += [accelerator.type, *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name not in present:
        raise PointweaveError(f"there is no device {name!r} here: choose from {', '.join(present)}")
    return torch.device(name)


def autocast(device: torch.device, precision: str | None) -> torch.autocast:
    if precision not in (None, "fp32", "bf16"):
        raise PointweaveError(f"unknown precision {precision!r}: choose fp32 or bf16")
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")
