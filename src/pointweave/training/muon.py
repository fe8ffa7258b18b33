"""Muon (Jordan et al. 2024): momentum, with each matrix's update made nearly orthogonal.

Torch's own always multiplies in bf16, which is many times slower than float32 on a processor that lacks it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from pointweave import ops

_MOMENTUM = 0.95
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def _orthogonalise(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x = (matrix / matrix.norm().clamp_min(1e-7)).to(
        torch.bfloat16 if ops.has_native_bf16(matrix.device) else matrix.dtype
    )
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Its steps are scaled to the size of AdamW's (Liu et al. 2025), so that both can share a rate and a decay."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate = group["lr"]  # A tensor, if steps are replayed.
            kept = 1 - rate * group["weight_decay"]
            for matrix in group["params"]:
                if matrix.grad is None:  # Frozen, or unused.
                    continue
                if not (state := self.state[matrix]):
                    state["momentum"] = torch.zeros_like(matrix)
                grad = matrix.grad.nan_to_num(0, 0, 0)  # An fp16 step that overflowed adds nothing.
                update = _orthogonalise(grad.lerp(state["momentum"].lerp_(grad, 1 - _MOMENTUM), _MOMENTUM))
                matrix.mul_(kept).sub_(update.mul_(rate * 0.2 * max(matrix.shape) ** 0.5))
