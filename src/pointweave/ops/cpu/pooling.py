"""The maximum and mean over each cloud's points."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointweave.ops.cpu.runtime import Array, empty, lean_kernel
from pointweave.ops.cpu.simd import lanes, maximum, splat, where
from pointweave.ops.cpu.threads import launch


@lean_kernel
def _forward(start: int, stop: int, x: Array, best: Array, winner: Array, mean: Array) -> None:
    size, width = x.shape[1:]
    for cloud in range(start, stop):
        for c in lanes(width):
            best[cloud, c], winner[cloud, c], mean[cloud, c] = splat(-np.inf), splat(0), splat(0)
        for row in range(size):
            for c in lanes(width):
                value, so_far = x[cloud, row, c], best[cloud, c]
                winner[cloud, c] = where(value > so_far, row, winner[cloud, c])
                best[cloud, c] = maximum(so_far, value)
                mean[cloud, c] += value * (1 / size)


@lean_kernel
def _backward(start: int, stop: int, winner: Array, grad_best: Array, grad_mean: Array, out: Array) -> None:
    size, width = out.shape[1:]
    for cloud in range(start, stop):
        for row in range(size):
            for c in lanes(width):
                share = grad_mean[cloud, c] * (1 / size)
                out[cloud, row, c] = share + where(winner[cloud, c] == row, grad_best[cloud, c], 0)


class _GlobalPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        best, winner, mean = (empty(x.shape[0], x.shape[2]) for _ in range(3))
        launch(_forward, len(x), x, best, winner, mean)
        ctx.save_for_backward(winner)
        ctx.shape = x.shape
        return best, mean

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_best: Tensor, grad_mean: Tensor) -> Tensor:
        out = empty(*ctx.shape)
        launch(_backward, len(out), *ctx.saved_tensors, grad_best, grad_mean, out)
        return out


def global_pool(x: Tensor) -> tuple[Tensor, Tensor]:
    return _GlobalPool.apply(x)
