"""Set abstraction (Qi et al. 2017, "PointNet++")."""

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense


class SetAbstraction(nn.Module):
    """`max_j dense(dense(dense(p_j - p_i, f_j)))` over the nearest points within `radius` of each centre.

    `points` (B, N, 3) are in `sample_first` order, and the centres are the first `count`. With `features`
    (B, N, in_channels), it gives (B, count, widths[2]). The centre stands in for each neighbour that a ball lacks.
    """

    def __init__(self, in_channels: int, widths: tuple[int, int, int], radius: float, neighbours: int) -> None:
        super().__init__()
        self.radius, self.neighbours = radius, neighbours
        self.conv1, self.conv2, self.conv3 = Dense(3 + in_channels, widths[0]), Dense(*widths[:2]), Dense(*widths[1:])
        self.conv1.amplify_offsets(0)

    def forward(self, points: Tensor, features: Tensor, count: int) -> Tensor:
        weight, centres = self.conv1.linear.weight, points[:, :count]
        mapped, placed = ops.linear(torch.cat([points, features], -1), weight), ops.linear(centres, -weight[:, :3])
        indices = self._ball(centres.detach(), points.detach())
        conv1 = self.conv1.norm.over_edges(ops.Edges(mapped, placed, indices))
        # The middle layer keeps every edge: each is given as a centre with one neighbour, then as a neighbour itself.
        singles = ops.Edges(mapped, placed.repeat_interleave(indices.shape[2], 1), indices.flatten(1)[..., None])
        hidden, moments = ops.pool_edge_layer(singles, conv1, self.conv2.linear.weight, None, self.conv2.norm.pooling())
        rows = torch.arange(hidden.shape[1], device=points.device).view(indices.shape[1:]).expand_as(indices)
        edges = ops.Edges(hidden, torch.zeros_like(hidden[:, :count]), rows)
        return self.conv3.pool_edges(edges, self.conv2.norm.activation(moments))

    def _ball(self, centres: Tensor, points: Tensor) -> Tensor:
        indices = ops.ball_query(centres, points, self.radius, min(self.neighbours, points.shape[1]))
        return indices.where(indices >= 0, torch.arange(centres.shape[1], device=points.device)[:, None])
