"""Concatenation into memory from `empty`. For a large result, torch spends longer on page faults than on copying."""

from typing import Any

import torch
from torch import Tensor

from pointweave.ops.cpu.runtime import empty


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *parts: Tensor) -> Tensor:
        ctx.widths = [part.shape[-1] for part in parts]
        return torch.cat(parts, -1, out=empty(*parts[0].shape[:-1], sum(ctx.widths)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        return grad.split(ctx.widths, -1)


def join(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1) if torch.compiler.is_compiling() else _Join.apply(*parts)
