"""The maximum of a linear layer over some rows. Its gradient reaches one row a channel, which is the winner."""

import numpy as np

from pointweave.ops.cpu.runtime import Array, helper
from pointweave.ops.cpu.simd import lanes, maximum, splat, where


@helper
def keep_best(tile: Array, first: int, sign: Array, out: Array, winners: Array) -> None:
    """The tile's rows are numbered from `first`. If that is not 0, `out` holds the best of those before."""
    for c in lanes(len(out)):
        best, winner = (out[c] * sign[c], winners[c]) if first else (splat(-np.inf), splat(0))
        for row in range(len(tile)):
            value = tile[row, c] * sign[c]
            best, winner = maximum(best, value), where(value > best, first + row, winner)
        out[c], winners[c] = best * sign[c], winner


@helper
def reach_winners(x: Array, weight: Array, winners: Array, grad: Array, grad_x: Array, grad_weight: Array) -> None:
    for channel in range(len(weight)):
        own = grad[channel]
        if own != 0:  # The ReLU that follows makes many of them zero.
            row = int(winners[channel])
            for c in lanes(x.shape[1]):
                grad_x[row, c] += weight[channel, c] * own
                grad_weight[channel, c] += x[row, c] * own
