"""The linear layer, with its activation applied while the result is still in cache."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack, pack_transposed, transposed, use_bf16
from pointweave.ops.cpu.norm import activate, activate_tile, table_of
from pointweave.ops.cpu.runtime import Array, add_up, cleared, empty, kernel, rows_of
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled
from pointweave.ops.records import NARROW, Activation

_FEW_ROWS = 32  # Below this, packing the weights costs more than the product.
_NO_TABLE = torch.empty(0, 0)


@kernel
def _forward(
    start: int, stop: int, x: Array, weight: Array, bf16: bool, table: Array, slope: float, out: Array
) -> None:
    panels = pack_transposed(weight, bf16)
    for first in range(start, stop, BLOCK):
        rows = slice(first, min(first + BLOCK, stop))
        matmul(x[rows], panels, out[rows], bf16, False)
        if len(table):
            activate_tile(out[rows], table, slope, out[rows])


@kernel
def _backward(start: int, stop: int, x: Array, weight: Array, bf16: bool, grad: Array, grad_x: Array) -> Array:
    panels = pack(weight, bf16)
    grad_weight = cleared(weight.shape[0], weight.shape[1])
    for first in range(start, stop, 2 * BLOCK):
        rows = slice(first, min(first + 2 * BLOCK, stop))
        if len(grad_x):
            matmul(grad[rows], panels, grad_x[rows], bf16, False)
        matmul(transposed(grad[rows]), pack(x[rows], bf16), grad_weight, bf16, True)
    return grad_weight


def _grain(weight: Tensor) -> int:
    """The fewest rows whose product repays waking a thread."""
    return max(_FEW_ROWS, (1 << 22) // (weight.shape[0] * max(weight.shape[1], 32)))


def _activated(x: Tensor, weight: Tensor, table: Tensor, slope: float, bf16: bool) -> Tensor:
    rows, out = rows_of(x), empty(*x.shape[:-1], weight.shape[0])
    launch(_forward, rows.shape[0], rows, weight, bf16, table, slope, rows_of(out), grain=_grain(weight))
    return out


def _product(x: Tensor, weight: Tensor, bf16: bool) -> Tensor:
    return _activated(x, weight, _NO_TABLE, 1.0, bf16)


def _fake(x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return unfilled(x, *x.shape[:-1], weight.shape[0])


def _gradient(back: Backward, x: Tensor, weight: Tensor, bf16: bool) -> tuple[Tensor, Tensor]:
    rows = rows_of(x)
    grad_x = empty(*x.shape) if back.wanted[0] else _NO_TABLE
    args = rows, weight, bf16, rows_of(back.grads[0]), grad_x.flatten(0, -2)
    return grad_x, add_up(launch(_backward, rows.shape[0], *args, grain=_grain(weight)))


_linear = register("linear", Operator(_product, _fake, _gradient, differentiable=2))
_activated_linear = register("activated_linear", Operator(_activated, _fake))


def linear(x: Tensor, weight: Tensor, activation: Activation | None = None) -> Tensor:
    check_shapes((weight, (weight.shape[0], x.shape[-1])))
    bf16 = use_bf16() and x.shape[-1] >= NARROW
    if x.shape[:-1].numel() < _FEW_ROWS:
        with torch.autocast("cpu", enabled=False):
            y = F.linear(x.float(), weight.float())
    elif activation is None or torch.is_grad_enabled():
        y = _linear(x, weight, bf16)
    else:
        return _activated_linear(x, weight, table_of(activation, weight.shape[0]), float(activation.slope), bf16)
    return y if activation is None else activate(y, activation)
