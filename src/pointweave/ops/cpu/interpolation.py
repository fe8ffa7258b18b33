"""Interpolation from the nearest points, weighted by inverse squared distance."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointweave.ops import reference
from pointweave.ops.cpu.checks import check_shapes
from pointweave.ops.cpu.runtime import Array, clear, empty, grain_for, helper, lean_kernel
from pointweave.ops.cpu.simd import lanes, on_stack, splat
from pointweave.ops.cpu.threads import launch


@helper
def _weigh(indices: Array, coarse: Array, fine: Array, cloud: int, row: int, weights: Array) -> None:
    total = np.float32(0)
    for j in range(len(weights)):
        squared = np.float32(0)
        for axis in range(3):
            offset = coarse[cloud, indices[cloud, row, j], axis] - fine[cloud, row, axis]
            squared += offset * offset
        weights[j] = 1 / max(squared, np.float32(reference.NEAREST))
        total += weights[j]
    for j in range(len(weights)):
        weights[j] /= total


@lean_kernel
def _forward(start: int, stop: int, features: Array, indices: Array, coarse: Array, fine: Array, out: Array) -> None:
    weights = on_stack(1)[0, : indices.shape[2]]
    for point in range(start, stop):
        cloud, row = divmod(point, fine.shape[1])
        _weigh(indices, coarse, fine, cloud, row, weights)
        for c in lanes(out.shape[2]):
            blend = splat(0)
            for j in range(len(weights)):
                blend += features[cloud, indices[cloud, row, j], c] * weights[j]
            out[cloud, row, c] = blend


@lean_kernel
def _backward(start: int, stop: int, grad: Array, indices: Array, coarse: Array, fine: Array, out: Array) -> None:
    weights = on_stack(1)[0, : indices.shape[2]]
    for cloud in range(start, stop):
        clear(out[cloud])
        for row in range(fine.shape[1]):
            _weigh(indices, coarse, fine, cloud, row, weights)
            for j in range(len(weights)):
                source, weight = indices[cloud, row, j], weights[j]
                for c in lanes(out.shape[2]):
                    out[cloud, source, c] += grad[cloud, row, c] * weight


class _Interpolate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
        out = empty(*fine.shape[:2], features.shape[2])
        launch(_forward, fine.shape[:2].numel(), features, indices, coarse, fine, out, grain=grain_for(out))
        ctx.save_for_backward(indices, coarse, fine)
        ctx.shape = features.shape
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out = empty(*ctx.shape)
        launch(_backward, len(out), grad, *ctx.saved_tensors, out)
        return out, None, None, None


def interpolate(features: Tensor, indices: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    if torch.is_grad_enabled() and (coarse.requires_grad or fine.requires_grad):
        return reference.interpolate(features, indices, coarse, fine)  # Training never needs these gradients.
    check_shapes((coarse, (*features.shape[:-1], 3)))
    return _Interpolate.apply(features, indices, coarse, fine)
