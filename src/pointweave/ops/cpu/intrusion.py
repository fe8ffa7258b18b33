"""How far neighbours reach into the balls that touch a point, with one ball to a lane."""

import numpy as np
from torch import Tensor

from pointweave.ops.checks import check_indices
from pointweave.ops.cpu.runtime import Array, empty, lean_kernel
from pointweave.ops.cpu.simd import inside, lanes, largest, maximum, splat, where
from pointweave.ops.cpu.threads import launch


@lean_kernel
def _intrusion(
    start: int, stop: int, query: Array, support: Array, indices: Array, directions: Array, radius: float, out: Array
) -> None:
    bend = np.float32(0.5 / radius)
    for row in range(start, stop):
        freest = splat(-np.inf)
        for c in lanes(directions.shape[1]):
            deepest = splat(0)
            for other in indices[row]:
                if other >= 0:
                    x = support[other, 0] - query[row, 0]
                    y = support[other, 1] - query[row, 1]
                    z = support[other, 2] - query[row, 2]
                    along = directions[0, c] * x + directions[1, c] * y + directions[2, c] * z
                    deepest = maximum(along - bend * (x * x + y * y + z * z), deepest)
            freest = maximum(where(inside(c), 0 - deepest, -np.inf), freest)
        out[row] = -largest(freest)


def intrusion(query: Tensor, support: Tensor, indices: Tensor, directions: Tensor, radius: float) -> Tensor:
    check_indices(indices.clamp_min(0), support.shape[1])
    out = empty(*query.shape[:2])
    for cloud in range(len(query)):
        inputs = query[cloud], support[cloud], indices[cloud], directions.T, float(radius)
        launch(_intrusion, query.shape[1], *inputs, out[cloud], grain=2048)
    return out
