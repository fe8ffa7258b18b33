"""Offset attention on strips of the score matrix, in memory linear in the number of points.

A softmax over the queries followed by normalising over the keys is ordinary attention with a bias on each key:
minus the log-sum-exp of its scores over all queries.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.matmul import BLOCK, matmul, pack, pack_transposed, transposed, use_bf16
from pointweave.ops.cpu.runtime import Array, cleared, empty, grain_for, helper, kernel, lean_kernel, rows_of, scratch
from pointweave.ops.cpu.simd import exp, inside, lanes, largest, maximum, on_stack, splat, total, where
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled

_KEYS, _STRIP = 128, BLOCK // 2  # The keys of a strip, forward and backward.
_MOST_SHARES = 8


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


class _Tallies(NamedTuple):
    """For each query, sums over some of the keys. Their weights are divided by `exp(peak)`, so that none vanishes."""

    values: Array  # (shares, B, N, C), each times its weight
    weights: Array  # (shares, B, N)
    peaks: Array


@helper
def _raise_to_maxima(scores: Array, maxima: Array) -> None:
    for row in range(len(scores)):
        for c in lanes(len(maxima)):
            maxima[c] = maximum(maxima[c], scores[row, c])


@helper
def _exponentiate(scores: Array, key_peaks: Array, peaks: Array, fading: Array, key_sums: Array) -> None:
    """`exp(score - key's peak - query's peak)` in place. What a query has so far must fade if its peak has risen."""
    for row in range(len(scores)):
        highest = splat(peaks[row])
        for c in lanes(len(key_peaks)):
            highest = maximum(highest, where(inside(c), scores[row, c] - key_peaks[c], -np.inf))
        peak = largest(highest)
        fading[row] = largest(exp(splat(peaks[row] - peak))) if peak > peaks[row] else 1
        peaks[row] = peak
        level = exp(splat(peak))
        for c in lanes(len(key_peaks)):
            scores[row, c] = weight = exp(scores[row, c] - key_peaks[c] - peak)
            key_sums[c] += weight * level


@helper
def _normalise_keys(scores: Array, reciprocals: Array, fading: Array, weights: Array) -> None:
    for row in range(len(scores)):
        sums = splat(0)
        for c in lanes(len(reciprocals)):
            scores[row, c] = weight = scores[row, c] * reciprocals[c]
            sums += weight
        weights[row] = weights[row] * fading[row] + total(sums)


@helper
def _fade(values: Array, fading: Array) -> None:
    for row in range(len(values)):
        if fading[row] < 1:
            for c in lanes(values.shape[1]):
                values[row, c] *= fading[row]


@kernel
def _attend(start: int, stop: int, operands: _Operands, bf16: bool, tallies: _Tallies, bias: Array) -> None:
    """Each unit of work is a share of one cloud's keys. A strip has all scores of its keys, and so their bias."""
    query, key, value = operands.query, operands.key, operands.value
    shares, size = len(tallies.peaks), query.shape[1]
    fading = scratch(1, size)[0]
    for unit in range(start, stop):
        cloud, share = divmod(unit, shares)
        values, weights, peaks = (
            tallies.values[share, cloud],
            tallies.weights[share, cloud],
            tallies.peaks[share, cloud],
        )
        begin, end = size * share // shares, size * (share + 1) // shares
        for first in range(begin, end, _KEYS):
            keys = slice(first, min(first + _KEYS, end))
            key_panels, value_panels = pack_transposed(key[cloud][keys], bf16), pack(value[cloud][keys], bf16)
            scores, key_sums = scratch(size, keys.stop - first), cleared(1, keys.stop - first)[0]
            key_peaks = bias[cloud][keys]
            for row in range(0, size, BLOCK):
                rows = slice(row, row + BLOCK)
                matmul(query[cloud][rows], key_panels, scores[rows], bf16, False)
                _raise_to_maxima(scores[rows], key_peaks)
            _exponentiate(scores, key_peaks, peaks, fading, key_sums)
            for column in range(len(key_sums)):
                key_peaks[column] += np.log(key_sums[column])
                key_sums[column] = 1 / key_sums[column]
            for row in range(0, size, BLOCK):
                rows = slice(row, row + BLOCK)
                _normalise_keys(scores[rows], key_sums, fading[rows], weights[rows])
                if first > begin:
                    _fade(values[rows], fading[rows])
                matmul(scores[rows], value_panels, values[rows], bf16, first > begin)


@lean_kernel
def _merge(start: int, stop: int, tallies: _Tallies, x: Array, log_sums: Array) -> None:
    """Leaves the attention's result in the first share's values."""
    values, weights, peaks = tallies
    factors = on_stack(1)[0]
    for row in range(start, stop):
        peak, weight = np.float32(-np.inf), np.float32(0)
        for share in range(len(peaks)):
            peak = max(peak, peaks[share, row])
        for share in range(len(peaks)):
            factors[share] = np.exp(peaks[share, row] - peak)
            weight += weights[share, row] * factors[share]
        log_sums[row] = peak + np.log(weight)
        reciprocal = np.float32(1) / weight
        for c in lanes(x.shape[1]):
            blend = splat(0)
            for share in range(len(peaks)):
                blend += values[share, row, c] * factors[share]
            values[0, row, c] = blend * reciprocal - x[row, c]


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
def _through_softmaxes(scores: Array, bias: Array, log_sums: Array, sums: Array, expected: Array, grad: Array) -> None:
    """On a strip of keys, turn the scores into the weights, and the weights' gradient into the scores'."""
    for row in range(len(scores)):
        own_bias = bias[row]
        flow = splat(0)
        for c in lanes(len(log_sums)):
            scores[row, c] = weight = exp(scores[row, c] - own_bias - log_sums[c])
            grad[row, c] = of_score = weight * (grad[row, c] - expected[c])
            flow += where(inside(c), of_score, 0)
        of_bias = total(flow)
        for c in lanes(len(log_sums)):
            grad[row, c] -= scores[row, c] * sums[c] * of_bias


@kernel
def _backward(
    start: int, stop: int, operands: _Operands, bf16: bool, results: _Results, grad: Array, grads: _Operands
) -> None:
    query, key, value, x = operands
    out, bias, log_sums = results
    size, keys = query.shape[1], key.shape[1]
    score_strip, grad_strip = scratch(_STRIP, size), scratch(_STRIP, size)
    expected, sums = scratch(1, size)[0], scratch(1, size)[0]
    for cloud in range(start, stop):
        _expect(grad[cloud], out[cloud], x[cloud], expected, grads.x[cloud])
        for c in lanes(size):
            sums[c] = exp(log_sums[cloud, c])
        query_columns, query_rows = pack_transposed(query[cloud], bf16), pack(query[cloud], bf16)
        grad_columns, grad_rows = pack_transposed(grad[cloud], bf16), pack(grad[cloud], bf16)
        for first in range(0, keys, _STRIP):
            rows = slice(first, first + _STRIP)
            scores, flowing = score_strip[: keys - first], grad_strip[: keys - first]
            matmul(key[cloud][rows], query_columns, scores, bf16, False)
            matmul(value[cloud][rows], grad_columns, flowing, bf16, False)
            _through_softmaxes(scores, bias[cloud][rows], log_sums[cloud], sums, expected, flowing)
            matmul(scores, grad_rows, grads.value[cloud][rows], bf16, False)
            matmul(flowing, query_rows, grads.key[cloud][rows], bf16, False)
            matmul(transposed(flowing), pack(key[cloud][rows], bf16), grads.query[cloud], bf16, first > 0)


def _attention(query: Tensor, key: Tensor, value: Tensor, x: Tensor, bf16: bool) -> tuple[Tensor, Tensor, Tensor]:
    clouds, size, width = x.shape
    threads = torch.get_num_threads()
    # Clouds are cut up only where they are too few to keep the threads equally busy.
    shares = min(threads // math.gcd(clouds, threads), -(-size // _KEYS), _MOST_SHARES) if clouds < 4 * threads else 1
    shape = shares, clouds, size
    tallies = _Tallies(empty(*shape, width), empty(*shape).zero_(), empty(*shape).fill_(-math.inf))
    bias, log_sums = empty(clouds, size).fill_(-math.inf), empty(clouds, size)
    launch(_attend, clouds * shares, _Operands(query, key, value, x), bf16, tallies, bias)
    rows = _Tallies(*(part.flatten(1, 2) for part in tallies))
    launch(_merge, clouds * size, rows, rows_of(x), log_sums.flatten(), grain=grain_for(x))
    return tallies.values[0], bias, log_sums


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
