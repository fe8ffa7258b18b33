"""Offset attention on strips of the score matrix, in memory linear in the number of points.

A softmax over the queries followed by normalising over the keys is ordinary attention with a bias on each key:
minus the log-sum-exp of its scores over all queries.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointweave.ops.cpu.checks import check_shapes
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack, transposed, use_bf16
from pointweave.ops.cpu.runtime import Array, cleared, empty, kernel, launch, rows_in, scratch
from pointweave.ops.cpu.simd import exp, inside, lanes, largest, maximum, splat, total, where


@kernel
def _attend(
    start: int, stop: int, query: Array, key: Array, value: Array, bias: Array, bf16: bool, out: Array, log_sum: Array
) -> None:
    """`softmax(query @ key.T - bias) @ value`, and the logarithm of each row's denominator."""
    size, keys = query.shape[1], key.shape[1]
    strip, sums = scratch(BLOCK, keys), scratch(1, BLOCK)[0]
    for cloud in range(start // size, (stop - 1) // size + 1):
        key_panels, value_panels = pack(transposed(key[cloud]), bf16), pack(value[cloud], bf16)
        begin, end = rows_in(cloud, size, start, stop)
        for first in range(begin, end, BLOCK):
            last = min(first + BLOCK, end)
            scores = strip[: last - first]
            matmul(query[cloud][first:last], key_panels, scores, bf16, False)
            for row in range(last - first):
                peaks, weights = splat(-np.inf), splat(0)
                for c in lanes(keys):
                    peaks = maximum(peaks, where(inside(c), scores[row, c] - bias[cloud, c], -np.inf))
                peak = largest(peaks)
                for c in lanes(keys):
                    scores[row, c] = weight = exp(scores[row, c] - bias[cloud, c] - peak)
                    weights += where(inside(c), weight, 0)
                sums[row] = total(weights)
                log_sum[cloud, first + row] = peak + np.log(sums[row])
            if value.shape[2]:
                matmul(scores, value_panels, out[cloud][first:last], bf16, False)
                for row in range(last - first):
                    for c in lanes(value.shape[2]):
                        out[cloud, first + row, c] *= 1 / sums[row]


@kernel
def _backward(
    start: int, stop: int, saved: tuple[Array, ...], bf16: bool, grad: Array, grads: tuple[Array, ...]
) -> None:
    """Strips of keys this time, because the gradient of a key's bias is a sum over all queries."""
    (query, key, value, out, bias, log_sum), (grad_query, grad_key, grad_value) = saved, grads
    size, keys = query.shape[1], key.shape[1]
    strips, expected = (scratch(BLOCK, size), scratch(BLOCK, size), scratch(BLOCK, size)), cleared(1, size)[0]
    for cloud in range(start, stop):
        for row in range(size):
            products = splat(0)
            for c in lanes(value.shape[2]):
                products += grad[cloud, row, c] * out[cloud, row, c]
            expected[row] = total(products)
        query_columns, query_rows = pack(transposed(query[cloud]), bf16), pack(query[cloud], bf16)
        grad_columns, grad_rows = pack(transposed(grad[cloud]), bf16), pack(grad[cloud], bf16)
        for first in range(0, keys, BLOCK):
            rows, count = slice(first, first + BLOCK), min(BLOCK, keys - first)
            scores, weights, flowing = strips[0][:count], strips[1][:count], strips[2][:count]
            matmul(key[cloud][rows], query_columns, scores, bf16, False)
            matmul(value[cloud][rows], grad_columns, flowing, bf16, False)
            for row in range(count):
                own_bias, sums = bias[cloud, first + row], splat(0)
                for c in lanes(size):
                    weights[row, c] = weight = exp(scores[row, c] - own_bias - log_sum[cloud, c])
                    flowing[row, c] = of_score = weight * (flowing[row, c] - expected[c])
                    sums += where(inside(c), of_score, 0)
                of_bias = total(sums)
                for c in lanes(size):
                    flowing[row, c] -= exp(scores[row, c] - own_bias) * of_bias
            matmul(weights, grad_rows, grad_value[cloud][rows], bf16, False)
            matmul(flowing, query_rows, grad_key[cloud][rows], bf16, False)
            matmul(transposed(flowing), pack(key[cloud][rows], bf16), grad_query[cloud], bf16, first > 0)


class _OffsetAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        ctx.bf16 = use_bf16()
        (clouds, queries, _), keys = query.shape, key.shape[1]
        out, bias, log_sum = empty(clouds, queries, value.shape[2]), empty(clouds, keys), empty(clouds, queries)
        nothing, no_bias = empty(clouds, 0, 0), torch.zeros_like(log_sum)
        launch(_attend, clouds * keys, key, query, nothing, no_bias, ctx.bf16, nothing, bias, grain=32)
        launch(_attend, clouds * queries, query, key, value, bias, ctx.bf16, out, log_sum, grain=32)
        ctx.save_for_backward(query, key, value, out, bias, log_sum)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        saved = ctx.saved_tensors
        grads = tuple(empty(*tensor.shape) for tensor in saved[:3])
        launch(_backward, len(grad), saved, ctx.bf16, grad, grads)
        return grads


def offset_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    (clouds, _, width), keys = query.shape, key.shape[1]
    check_shapes((key, (clouds, keys, width)), (value, (clouds, keys, value.shape[-1])))
    return _OffsetAttention.apply(query, key, value)
