"""The maximum and mean over each cloud's points."""

import numpy as np
from torch import Tensor

from pointweave.ops.cpu.runtime import Array, empty, lean_kernel
from pointweave.ops.cpu.simd import lanes, maximum, splat, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled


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


def _pool(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    best, winner, mean = (empty(x.shape[0], x.shape[2]) for _ in range(3))
    launch(_forward, len(x), x, best, winner, mean)
    return best, mean, winner


def _fake(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(unfilled(x, x.shape[0], x.shape[2]) for _ in range(3))


def _gradient(back: Backward, x: Tensor) -> tuple[Tensor]:
    out = empty(*x.shape)
    launch(_backward, len(out), *back.kept, *back.grads[:2], out)
    return (out,)


_operator = register("global_pool", Operator(_pool, _fake, _gradient, differentiable=1, kept=(2,)))


def global_pool(x: Tensor) -> tuple[Tensor, Tensor]:
    return _operator(x)[:2]
