"""The CT-block ("CT-block: a novel local and global features extractor for point cloud") and what feeds it.

A prefix of a farthest-point order is its own farthest-point order. So a cloud is sampled once, by `sample_first`,
and from there on the centres of every level are simply its first points.
"""

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense
from pointweave.layers.norm import NO_ACTIVATION
from pointweave.layers.offset_attention import OffsetAttention


def halve(count: int) -> int:
    return (count + 1) // 2


def sample_first(points: Tensor, count: int | None = None) -> Tensor:
    """An order (B, N) for `points` (B, N, 3) that starts with `count` farthest points, by default half of them."""
    size = points.shape[1]
    picks = ops.farthest_point_sample(points, halve(size) if count is None else count)
    places = torch.arange(picks.shape[1], device=points.device).expand_as(picks)
    return picks.new_full(points.shape[:2], size).scatter(1, picks, places).argsort(dim=1, stable=True)


class LocalEmbedding(nn.Module):
    """The first local features: `max_j dense(dense(p_j - p_i, x_j))` over the neighbours of half of the points.

    A cloud (B, N, in_channels) in `sample_first` order, coordinates first, gives (B, N / 2, out_channels).
    """

    def __init__(self, in_channels: int, out_channels: int, neighbours: int = 32) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.conv1, self.conv2 = Dense(3 + in_channels, out_channels), Dense(out_channels, out_channels)
        self.conv1.amplify_offsets(0)

    def forward(self, cloud: Tensor) -> Tensor:
        points = cloud[..., :3]
        centres = points[:, : halve(points.shape[1])]
        edges = ops.Edges(
            ops.linear(torch.cat([points, cloud], -1), self.conv1.linear.weight),
            ops.linear(centres, -self.conv1.linear.weight[:, :3]),
            ops.knn(centres, points, self.neighbours),
        )
        return self.conv2.pool_edges(edges, self.conv1.norm.over_edges(edges))


class _Convolutions(nn.Module):
    def __init__(self, channels: int, neighbours: int = 32) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.conv1, self.conv2 = Dense(3 + 2 * channels, 2 * channels), Dense(2 * channels, 2 * channels)
        self.conv1.amplify_offsets(0)

    def _group(self, points: Tensor, local: Tensor) -> ops.Edges:
        """conv1's linear map of (p_j - p_i, f_j - f_i, f_i), with the products taken before gathering."""
        _, size, channels = local.shape
        of_offset, of_difference, of_centre = self.conv1.weights(3, channels, channels)
        placed = ops.linear(points[:, :size], of_offset)
        count = halve(size)
        return ops.Edges(
            ops.linear(local, of_difference).add_(placed),
            ops.linear(local[:, :count], of_centre - of_difference).sub_(placed[:, :count]),
            ops.knn(points[:, :count], points[:, :size], self.neighbours),
        )


class ConvBlock(_Convolutions):
    """A CT-block's convolution branch alone: `local' = conv2(conv1(local))`, with the same shapes."""

    def forward(self, points: Tensor, local: Tensor) -> Tensor:
        edges = self._group(points, local)
        return self.conv2.pool_edges(edges, self.conv1.norm.over_edges(edges))


class CTBlock(_Convolutions):
    """A convolution branch and an attention branch that guide each other (Eq. 1):

        global' = attention(up(conv1(local)) + global)
        local'  = conv2(conv1(local) + down(global'))

    `points` (B, N, 3) are in `sample_first` order, `local` (B, M, channels) belongs to the first M of them and
    `global_` (B, N, width) to all. Returns `local'` (B, M / 2, 2 * channels) and `global'` (B, N, width).
    """

    def __init__(self, channels: int, width: int = 256, neighbours: int = 32) -> None:
        super().__init__(channels, neighbours)
        self.attention = OffsetAttention(width)
        self.up = Dense(2 * channels, width, slope=NO_ACTIVATION)
        self.down = Dense(width, 2 * channels, slope=NO_ACTIVATION)

    def forward(self, points: Tensor, local: Tensor, global_: Tensor) -> tuple[Tensor, Tensor]:
        edges = self._group(points, local)
        pooled, moments = ops.pool_edges(edges, self.conv1.norm.pooling())
        conv1 = self.conv1.norm.activation(moments)
        global_ = self.attention(self._to_global(ops.activate(pooled, conv1), points).add_(global_))
        return self._conv2(edges, conv1, self.down(global_[:, : pooled.shape[1]])), global_

    def _to_global(self, local: Tensor, points: Tensor) -> Tensor:
        """What is linear goes first, while the points are few. A batch norm that is learning must see them all."""
        centres = points[:, : local.shape[1]]
        if not self.up.norm.training:
            return ops.interpolate(self.up(local), centres, points)
        return self.up.norm(ops.interpolate(ops.linear(local, self.up.linear.weight), centres, points))

    def _conv2(self, edges: ops.Edges, conv1: ops.Activation, guidance: Tensor) -> Tensor:
        """The guidance is the same for all of a centre's neighbours, so it goes through the linear map once."""
        return self.conv2.pool_edges(edges, conv1, ops.linear(guidance, self.conv2.linear.weight))
