"""The maximum of a linear layer over each cloud's points. Its output never leaves the cache.

The gradient needs no output either. The maximum's reaches one point a channel, and the moments' is linear in the input.
"""

from typing import Any

import torch
from torch import Tensor

from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.edge_pool import measured
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack_transposed, use_bf16
from pointweave.ops.cpu.norm import tally_tile
from pointweave.ops.cpu.runtime import Array, add_up, cleared, empty, kernel, rows_of, scratch
from pointweave.ops.cpu.threads import launch
from pointweave.ops.cpu.winners import keep_best, reach_winners
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.pooled import moments_gradient, unfilled_pooling
from pointweave.ops.records import NARROW, Moments, Pooled, Pooling


@kernel
def _forward(
    start: int, stop: int, x: Array, weight: Array, bf16: bool, pooling: Pooling, out: Array, winners: Array
) -> tuple[int, Array]:
    size = x.shape[1]
    panels = pack_transposed(weight, bf16)
    memory = scratch(BLOCK // 2, len(weight))
    tally = cleared(4, len(weight))
    for cloud in range(start, stop):
        for first in range(0, size, len(memory)):
            tile = memory[: size - first]
            matmul(x[cloud][first : first + len(tile)], panels, tile, bf16, False)
            keep_best(tile, first, pooling.sign, out[cloud], winners[cloud])
            if pooling.measure:
                tally_tile(tile, (cloud - start) * size + first, tally)
    return (stop - start) * size, tally


@kernel
def _backward(start: int, stop: int, x: Array, weight: Array, winners: Array, grad: Array, grad_x: Array) -> Array:
    grad_weight = cleared(weight.shape[0], weight.shape[1])
    for cloud in range(start, stop):
        reach_winners(x[cloud], weight, winners[cloud], grad[cloud], grad_x[cloud], grad_weight)
    return grad_weight


def _pool(x: Tensor, weight: Tensor, sign: Tensor, measure: bool, bf16: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    out, winners = empty(len(x), len(weight)), empty(len(x), len(weight))
    tallies = launch(_forward, len(x), x, weight, bf16, Pooling(sign, measure), out, winners)
    return out, *measured(measure, tallies), winners


def _fake(x: Tensor, weight: Tensor, sign: Tensor, *_: bool) -> tuple[Tensor, ...]:
    return *unfilled_pooling(sign, x.shape[0]), unfilled(x, x.shape[0], weight.shape[0])


def _gradient(back: Backward, x: Tensor, weight: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    grad, grad_mean, grad_variance, _ = back.grads
    mean, winners = back.kept
    rows = rows_of(x).float()
    _, scale, shift = moments_gradient(mean, grad_mean, grad_variance, len(rows))
    middle = rows.mean(0)
    scaled = weight * scale[:, None]
    centred = rows - middle
    with torch.autocast("cpu", enabled=False):
        grad_x = torch.addmm(shift @ weight, centred, weight.T @ scaled).view(x.shape)
        through_moments = scaled @ (centred.T @ centred) + grad_mean.outer(middle)
    return grad_x, add_up(launch(_backward, len(x), x, weight, winners, grad, grad_x)) + through_moments


_operator = register("pool_linear", Operator(_pool, _fake, _gradient, differentiable=2, kept=(1, 3)))


def pool_linear(x: Tensor, weight: Tensor, pooling: Pooling) -> Pooled:
    clouds, size, width = x.shape
    check_shapes((weight, (len(pooling.sign), width)))
    pooled, mean, variance, _ = _operator(x, weight, *pooling, use_bf16() and width >= NARROW)
    return pooled, Moments(mean, variance, clouds * size) if pooling.measure else None
