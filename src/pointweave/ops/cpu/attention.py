"""Offset attention on strips of the score matrix, in memory linear in the number of points.

A softmax over the queries followed by normalising over the keys is ordinary attention with a bias on each key:
minus the log-sum-exp of its scores over all queries.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack, pack_transposed, transposed, use_bf16
from pointweave.ops.cpu.runtime import Array, empty, helper, kernel, rows_in, scratch
from pointweave.ops.cpu.simd import exp, inside, lanes, largest, maximum, splat, total, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled

_STRIP = BLOCK // 2


class _Operands(NamedTuple):
    """The inputs, or their gradients: each (B, N, channels)."""

    query: Array
    key: Array
    value: Array
    x: Array


class _Results(NamedTuple):
    out: Array  # (B, N, C)
    bias: Array  # (B, N), of each key
    log_sums: Array  # (B, N), of each query


@helper
def _exponentiate(scores: Array, bias: Array, sums: Array, log_sums: Array) -> None:
    """The numerators of `softmax(scores - bias)`, in place; each row's sum of them; and its log-sum-exp."""
    for row in range(len(scores)):
        peaks, weights = splat(-np.inf), splat(0)
        for c in lanes(len(bias)):
            peaks = maximum(peaks, where(inside(c), scores[row, c] - bias[c], -np.inf))
        peak = largest(peaks)
        for c in lanes(len(bias)):
            scores[row, c] = weight = exp(scores[row, c] - bias[c] - peak)
            weights += where(inside(c), weight, 0)
        sums[row] = total(weights)
        log_sums[row] = peak + np.log(sums[row])


@helper
def _finish(out: Array, sums: Array, x: Array) -> None:
    for row in range(len(out)):
        share = np.float32(1) / sums[row]
        for c in lanes(out.shape[1]):
            out[row, c] = out[row, c] * share - x[row, c]


@kernel
def _attend(start: int, stop: int, operands: _Operands, bf16: bool, results: _Results) -> None:
    """`softmax(query @ key.T - bias) @ value - x`, and the log-sum-exp of each row. With no values, only that."""
    query, key, value, x = operands
    out, bias, log_sums = results
    size = query.shape[1]
    strip = scratch(_STRIP, key.shape[1])
    sums = scratch(1, _STRIP)[0]
    for cloud in range(start // size, (stop - 1) // size + 1):
        key_panels, value_panels = pack_transposed(key[cloud], bf16), pack(value[cloud], bf16)
        begin, end = rows_in(cloud, size, start, stop)
        for first in range(begin, end, _STRIP):
            rows = slice(first, min(first + _STRIP, end))
            scores = strip[: end - first]
            matmul(query[cloud][rows], key_panels, scores, bf16, False)
            _exponentiate(scores, bias[cloud], sums, log_sums[cloud][rows])
            if value.shape[2]:
                matmul(scores, value_panels, out[cloud][rows], bf16, False)
                _finish(out[cloud][rows], sums, x[cloud][rows])


@helper
def _expect(grad: Array, out: Array, x: Array, expected: Array, grad_x: Array) -> None:
    """For each query, the mean of its weights' gradients under those weights."""
    for row in range(len(grad)):
        products = splat(0)
        for c in lanes(grad.shape[1]):
            products += grad[row, c] * (out[row, c] + x[row, c])
            grad_x[row, c] = 0 - grad[row, c]
        expected[row] = total(products)


@helper
def _through_softmaxes(scores: Array, bias: Array, log_sums: Array, expected: Array, grad: Array, spare: Array) -> None:
    """On a strip of keys, turn the scores into the weights, and the weights' gradient into the scores'."""
    for row in range(len(scores)):
        own_bias = bias[row]
        sums = splat(0)
        for c in lanes(len(log_sums)):
            spare[c] = biased = scores[row, c] - own_bias
            scores[row, c] = weight = exp(biased - log_sums[c])
            grad[row, c] = of_score = weight * (grad[row, c] - expected[c])
            sums += where(inside(c), of_score, 0)
        of_bias = total(sums)
        for c in lanes(len(log_sums)):
            grad[row, c] -= exp(spare[c]) * of_bias


@kernel
def _backward(
    start: int, stop: int, operands: _Operands, bf16: bool, results: _Results, grad: Array, grads: _Operands
) -> None:
    """Strips of keys this time, because the gradient of a key's bias is a sum over all queries."""
    query, key, value, x = operands
    out, bias, log_sums = results
    size, keys = query.shape[1], key.shape[1]
    score_strip, grad_strip = scratch(_STRIP, size), scratch(_STRIP, size)
    expected, spare = scratch(1, size)[0], scratch(1, size)[0]
    for cloud in range(start, stop):
        _expect(grad[cloud], out[cloud], x[cloud], expected, grads.x[cloud])
        query_columns, query_rows = pack_transposed(query[cloud], bf16), pack(query[cloud], bf16)
        grad_columns, grad_rows = pack_transposed(grad[cloud], bf16), pack(grad[cloud], bf16)
        for first in range(0, keys, _STRIP):
            rows = slice(first, first + _STRIP)
            scores, flowing = score_strip[: keys - first], grad_strip[: keys - first]
            matmul(key[cloud][rows], query_columns, scores, bf16, False)
            matmul(value[cloud][rows], grad_columns, flowing, bf16, False)
            _through_softmaxes(scores, bias[cloud][rows], log_sums[cloud], expected, flowing, spare)
            matmul(scores, grad_rows, grads.value[cloud][rows], bf16, False)
            matmul(flowing, query_rows, grads.key[cloud][rows], bf16, False)
            matmul(transposed(flowing), pack(key[cloud][rows], bf16), grads.query[cloud], bf16, first > 0)


def _attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor, bf16: bool) -> tuple[Tensor, Tensor, Tensor]:
    clouds, size, _ = x.shape
    results = _Results(empty(*x.shape), empty(clouds, size), empty(clouds, size))
    # A key's bias is its log-sum-exp in an attention of the keys to the queries.
    nothing = empty(clouds, 0, 0)
    of_keys = _Results(out=nothing, bias=torch.zeros_like(results.bias), log_sums=results.bias)
    launch(_attend, clouds * size, _Operands(key, query, nothing, nothing), bf16, of_keys, grain=32)
    launch(_attend, clouds * size, _Operands(query, key, value, x), bf16, results, grain=32)
    return results.out, results.bias, results.log_sums


def _fake(query: Tensor, key: Tensor, value: Tensor, x: Tensor, bf16: bool) -> tuple[Tensor, ...]:
    return unfilled(x, *x.shape), unfilled(x, *x.shape[:2]), unfilled(x, *x.shape[:2])


def _gradient(back: Backward, query: Tensor, key: Tensor, value: Tensor, x: Tensor, bf16: bool) -> tuple[Tensor, ...]:
    operands = _Operands(query, key, value, x)
    grads = _Operands(*[empty(*like.shape) for like in operands])
    launch(_backward, len(x), operands, bf16, _Results(*back.kept), back.grads[0], grads)
    return grads


_operator = register("offset_attention", Operator(_attention, _fake, _gradient, differentiable=4, kept=(0, 1, 2)))


def offset_attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor) -> Tensor:
    clouds, size, width = query.shape
    check_shapes((key, (clouds, size, width)), (value, (clouds, size, x.shape[-1])), (x, value.shape))
    return _operator(query, key, value, x, use_bf16())[0]
