"""Batch statistics and activations: as operators, and as steps on a tile for the fused kernels."""

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.matmul import BLOCK
from pointweave.ops.cpu.runtime import Array, add_up, cleared, empty, grain_for, helper, kernel, rows_of
from pointweave.ops.cpu.simd import lanes, splat, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.pooled import moments_gradient
from pointweave.ops.records import Activation, Moments

MEAN, SCALE, SHIFT = range(3)  # The rows of an activation's table.
# A tally's rows: the MEAN, the sum of squared deviations, and two sums over the tile in hand.
SQUARES, _TILE_SUM, _TILE_SQUARES = range(1, 4)


def table_of(activation: Activation, width: int) -> Tensor:
    table = torch.stack([activation.mean, activation.scale, activation.shift])
    check_shapes((table, (3, width)))
    return table


@helper
def activate_tile(x: Array, table: Array, slope: float, out: Array) -> None:
    for row in range(len(x)):
        for c in lanes(x.shape[1]):
            y = (x[row, c] - table[MEAN, c]) * table[SCALE, c] + table[SHIFT, c]
            out[row, c] = where(y > 0, y, y * slope)


@helper
def activate_tile_backward(x: Array, table: Array, slope: float, grad: Array, out: Array, grad_table: Array) -> None:
    for row in range(len(x)):
        for c in lanes(x.shape[1]):
            centred = x[row, c] - table[MEAN, c]
            g = grad[row, c]
            g = where(centred * table[SCALE, c] + table[SHIFT, c] > 0, g, g * slope)
            grad_table[SCALE, c] += g * centred
            grad_table[SHIFT, c] += g
            out[row, c] = g * table[SCALE, c]
    for c in lanes(x.shape[1]):
        grad_table[MEAN, c] = 0 - grad_table[SHIFT, c] * table[SCALE, c]


@helper
def tally_tile(x: Array, seen: int, tally: Array) -> None:
    """Add rows to a tally of `seen` rows. Deviations are from the running mean, so that no digits cancel."""
    for c in lanes(x.shape[1]):
        if seen == 0:
            tally[MEAN, c] = x[0, c]
        tally[_TILE_SUM, c] = tally[_TILE_SQUARES, c] = splat(0)
    for row in range(len(x)):
        for c in lanes(x.shape[1]):
            deviation = x[row, c] - tally[MEAN, c]
            tally[_TILE_SUM, c] += deviation
            tally[_TILE_SQUARES, c] += deviation * deviation
    for c in lanes(x.shape[1]):
        step = tally[_TILE_SUM, c] / (seen + len(x))
        tally[MEAN, c] += step
        tally[SQUARES, c] += tally[_TILE_SQUARES, c] - tally[_TILE_SUM, c] * step


@np.errstate(all="ignore")  # As in torch, an overflow shows in the result.
def merge(tallies: list[tuple[int, Array]]) -> tuple[Tensor, Tensor]:
    """The mean and variance of all the rows that the threads saw."""
    rows = sum(seen for seen, _ in tallies)
    mean = sum(seen / rows * tally[MEAN] for seen, tally in tallies)
    squares = sum(tally[SQUARES] + seen * (tally[MEAN] - mean) ** 2 for seen, tally in tallies)
    return torch.from_numpy(mean), torch.from_numpy(np.maximum(squares / rows, 0))


@kernel
def _activate(start: int, stop: int, x: Array, table: Array, slope: float, out: Array) -> None:
    activate_tile(x[start:stop], table, slope, out[start:stop])


@kernel
def _activate_backward(start: int, stop: int, x: Array, table: Array, slope: float, grad: Array, out: Array) -> Array:
    grad_table = cleared(3, x.shape[1])
    activate_tile_backward(x[start:stop], table, slope, grad[start:stop], out[start:stop], grad_table)
    return grad_table


@kernel
def _tally(start: int, stop: int, x: Array) -> tuple[int, Array]:
    tally = cleared(4, x.shape[1])
    for first in range(start, stop, BLOCK):
        tally_tile(x[first : min(first + BLOCK, stop)], first - start, tally)
    return stop - start, tally


def _apply_table(x: Tensor, table: Tensor, slope: float) -> Tensor:
    rows, out = rows_of(x), empty(*x.shape)
    launch(_activate, len(rows), rows, table, slope, rows_of(out), grain=grain_for(x))
    return out


def _table_gradient(back: Backward, x: Tensor, table: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    rows, out = rows_of(x), empty(*x.shape)
    args = rows, table, slope, rows_of(back.grads[0]), rows_of(out)
    return out, add_up(launch(_activate_backward, len(rows), *args, grain=grain_for(x)))


def _measure(x: Tensor) -> tuple[Tensor, Tensor]:
    rows = rows_of(x)
    return merge(launch(_tally, len(rows), rows, grain=grain_for(x)))


def _fake_measure(x: Tensor) -> tuple[Tensor, Tensor]:
    return unfilled(x, x.shape[-1]), unfilled(x, x.shape[-1])


def _measure_gradient(back: Backward, x: Tensor) -> tuple[Tensor]:
    grad_mean, grad_variance = back.grads
    return (_apply_table(x, moments_gradient(back.kept[0], grad_mean, grad_variance, x.shape[:-1].numel()), 1.0),)


_activation = register(
    "activate", Operator(_apply_table, lambda x, *_: unfilled(x, *x.shape), _table_gradient, differentiable=2)
)
_moments = register("moments", Operator(_measure, _fake_measure, _measure_gradient, differentiable=1, kept=(0,)))


def activate(x: Tensor, activation: Activation) -> Tensor:
    return _activation(x, table_of(activation, x.shape[-1]), float(activation.slope))


def moments(x: Tensor) -> Moments:
    mean, variance = _moments(x)
    return Moments(mean, variance, x.shape[:-1].numel())
