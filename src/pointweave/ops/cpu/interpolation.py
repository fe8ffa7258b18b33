"""Interpolation from the nearest points, weighted by inverse squared distance."""

import numpy as np
import torch
from torch import Tensor

from pointweave.ops import reference
from pointweave.ops.checks import check_shapes
from pointweave.ops.cpu.runtime import Array, clear, empty, grain_for, helper, lean_kernel
from pointweave.ops.cpu.simd import lanes, on_stack, splat
from pointweave.ops.cpu.threads import launch
from pointweave.ops.library import Backward, Operator, register, unfilled


@helper
def _weigh(indices: Array, coarse: Array, fine: Array, cloud: int, row: int, weights: Array) -> int:
    """Weigh a point's neighbours, and count them: the last may be -1."""
    count = len(weights)
    while count and indices[cloud, row, count - 1] < 0:
        count -= 1
    total = np.float32(0)
    for j in range(count):
        squared = np.float32(0)
        for axis in range(3):
            offset = coarse[cloud, indices[cloud, row, j], axis] - fine[cloud, row, axis]
            squared += offset * offset
        weights[j] = 1 / max(squared, np.float32(reference.NEAREST))
        total += weights[j]
    for j in range(count):
        weights[j] /= total
    return count


@lean_kernel
def _forward(start: int, stop: int, features: Array, indices: Array, coarse: Array, fine: Array, out: Array) -> None:
    weights = on_stack(1)[0, : indices.shape[2]]
    for point in range(start, stop):
        cloud, row = divmod(point, fine.shape[1])
        count = _weigh(indices, coarse, fine, cloud, row, weights)
        for c in lanes(out.shape[2]):
            blend = splat(0)
            for j in range(count):
                blend += features[cloud, indices[cloud, row, j], c] * weights[j]
            out[cloud, row, c] = blend


@lean_kernel
def _backward(start: int, stop: int, grad: Array, indices: Array, coarse: Array, fine: Array, out: Array) -> None:
    weights = on_stack(1)[0, : indices.shape[2]]
    for cloud in range(start, stop):
        clear(out[cloud])
        for row in range(fine.shape[1]):
            count = _weigh(indices, coarse, fine, cloud, row, weights)
            for j in range(count):
                source, weight = indices[cloud, row, j], weights[j]
                for c in lanes(out.shape[2]):
                    out[cloud, source, c] += grad[cloud, row, c] * weight


def _interpolate(features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    out = empty(*fine.shape[:2], features.shape[2])
    launch(_forward, fine.shape[:2].numel(), features, indices, coarse, fine, out, grain=grain_for(out))
    return out


def _fake(features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    return unfilled(features, *fine.shape[:2], features.shape[2])


def _gradient(back: Backward, features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor) -> tuple[Tensor]:
    out = empty(*features.shape)
    launch(_backward, len(out), back.grads[0], indices, coarse, fine, out)
    return (out,)


_operator = register("interpolate", Operator(_interpolate, _fake, _gradient, differentiable=1))


def interpolate(features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor, padded: bool = False) -> Tensor:
    if torch.is_grad_enabled() and (coarse.requires_grad or fine.requires_grad):
        return reference.interpolate(features, indices, coarse, fine, padded)  # Training never needs these gradients.
    check_shapes((coarse, (*features.shape[:-1], 3)))
    return _operator(features, indices, coarse, fine)
