"""How Triton kernels are launched."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

Value = tl.tensor  # A pointer, a number or a block inside a kernel, where Triton accepts only its own types.


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **constants: Any) -> None:
    """Tensors arrive contiguous. The kernel runs on the first one's device, which need not be the current one."""
    constants.setdefault("enable_fp_fusion", True)  # Triton's own default is about to change.
    with torch.cuda.device_of(args[0]):
        kernel[grid](*[x.contiguous() if isinstance(x, Tensor) else x for x in args], **constants)
