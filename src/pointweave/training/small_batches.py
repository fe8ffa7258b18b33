"""Batch norm for layers that see one row a cloud, where a batch has only a few clouds.

Two rows always normalise to -1 and 1, from which nothing can be learnt. So the rows of the latest batches go through
those layers again, beside the new ones. They only steady the statistics: their results are dropped.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pointweave.layers import Head
from pointweave.layers.transform import Transform

FEWEST_CLOUDS = 8  # A batch of fewer needs company.
_EARLIER_ROWS = 14


class RecentRows:
    """Attaches itself to layers that take (B, C) in training."""

    def __init__(self, layers: nn.Module) -> None:
        weight = next(layer.weight for layer in layers.modules() if isinstance(layer, nn.Linear))
        self.rows = weight.new_full((_EARLIER_ROWS, weight.shape[1]), torch.nan)
        layers.register_forward_pre_hook(self._join)
        layers.register_forward_hook(self._drop)

    def _join(self, layers: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        [x] = inputs
        if not layers.training:
            return x
        stand_ins = x.detach().repeat(_EARLIER_ROWS, 1)[:_EARLIER_ROWS]  # Until there are earlier rows.
        joined = torch.cat([x, self.rows.where(self.rows.isfinite(), stand_ins)])
        self.rows.copy_(joined.detach()[:_EARLIER_ROWS])
        return joined

    def _drop(self, layers: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return output[:-_EARLIER_ROWS] if layers.training else output


def keep_recent_rows(network: nn.Module, per_point: bool) -> list[RecentRows]:
    heads = [layer for layer in network.modules() if isinstance(layer, Head) and not per_point]
    transforms = [layer.hidden for layer in network.modules() if isinstance(layer, Transform)]
    return [RecentRows(layers) for layers in (*heads, *transforms)]
