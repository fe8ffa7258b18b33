"""The channel encoder's attention on each edge (Eq. 4 to 7 of its paper), and its gradient."""

import triton
import triton.language as tl
from torch import Tensor

from pointweave.ops.cuda.edge_tiles import block, grid_of
from pointweave.ops.cuda.runtime import Value, launch
from pointweave.ops.library import Backward, Operator, register

QUERIES = tl.constexpr(6)  # (x_i, x_j - x_i)
_kernel = triton.jit(do_not_specialize=["total"])


@triton.jit
def _query(query: Value, rows: Value, q: Value, total: Value) -> Value:
    return tl.load(query + rows * QUERIES + q, rows < total, 0.0).to(tl.float32)


@triton.jit
def _attend(key: Value, value: Value, query: Value, total: Value, width: Value, SUMMED: tl.constexpr) -> Value:
    """The result, its derivative by the key, the softmax's logarithmic divisor, and the query that won."""
    rows, channels, real = block(total, width)
    keys = tl.load(key + rows * width + channels, real, 0.0).to(tl.float32)
    peak = tl.full(keys.shape, float("-inf"), tl.float32)
    for q in tl.static_range(QUERIES):
        peak = tl.maximum(peak, keys * _query(query, rows, q, total))
    weights, weights_slope = tl.zeros_like(keys), tl.zeros_like(keys)
    kept, kept_slope, winner = tl.zeros_like(keys), tl.zeros_like(keys), tl.zeros(keys.shape, tl.int32)
    for q in tl.static_range(QUERIES):
        asked = _query(query, rows, q, total)
        weight = tl.exp(keys * asked - peak)
        response = weight * tl.load(value + (rows * QUERIES + q) * width + channels, real, 0.0).to(tl.float32)
        weights += weight
        weights_slope += weight * asked
        if SUMMED or q == 0:
            kept += response
            kept_slope += response * asked
        else:
            wins = response > kept
            kept = tl.where(wins, response, kept)
            kept_slope = tl.where(wins, response * asked, kept_slope)
            winner = tl.where(wins, q, winner)
    result = kept / weights
    return result, (kept_slope - result * weights_slope) / weights, peak + tl.log(weights), winner


@_kernel
def _forward(
    key: Value, value: Value, query: Value, out: Value, total: Value, width: Value, SUMMED: tl.constexpr
) -> None:
    rows, channels, real = block(total, width)
    tl.store(out + rows * width + channels, _attend(key, value, query, total, width, SUMMED)[0], real)


@_kernel
def _backward(
    key: Value,
    value: Value,
    query: Value,
    grad: Value,
    grad_key: Value,
    grad_value: Value,
    total: Value,
    width: Value,
    SUMMED: tl.constexpr,
) -> None:
    rows, channels, real = block(total, width)
    _, slope, divisor, winner = _attend(key, value, query, total, width, SUMMED)
    keys = tl.load(key + rows * width + channels, real, 0.0).to(tl.float32)
    of_result = tl.load(grad + rows * width + channels, real, 0.0).to(tl.float32)
    tl.store(grad_key + rows * width + channels, of_result * slope, real)
    for q in tl.static_range(QUERIES):
        of_value = of_result * tl.exp(keys * _query(query, rows, q, total) - divisor)
        if not SUMMED:
            of_value = tl.where(winner == q, of_value, 0.0)
        tl.store(grad_value + (rows * QUERIES + q) * width + channels, of_value, real)


def _fake(key: Tensor, value: Tensor, query: Tensor, summed: bool) -> Tensor:
    return key.new_empty(key.shape)


def _encode(key: Tensor, value: Tensor, query: Tensor, summed: bool) -> Tensor:
    """Keys (..., C), values (..., 6 C) and queries (..., 6) give (..., C)."""
    sizes, out = (key.shape[:-1].numel(), key.shape[-1]), key.new_empty(key.shape)
    launch(_forward, grid_of(*sizes), key, value, query, out, *sizes, SUMMED=summed)
    return out


def _gradient(back: Backward, key: Tensor, value: Tensor, query: Tensor, summed: bool) -> tuple[Tensor, Tensor]:
    sizes, grads = (key.shape[:-1].numel(), key.shape[-1]), (key.new_empty(key.shape), value.new_empty(value.shape))
    launch(_backward, grid_of(*sizes), key, value, query, *back.grads, *grads, *sizes, SUMMED=summed)
    return grads


encode = register("triton_encode", Operator(_encode, _fake, _gradient, differentiable=2, keeps_types=True))
