"""The Transformer Channel Encoder (Xu et al., "Adaptive Channel Encoding Transformer for Point Cloud Analysis")."""

from typing import Literal, get_args

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense
from pointweave.layers.edge_conv import feature_edges, feature_graph
from pointweave.layers.norm import LEAKY

ChannelPooling = Literal["max", "mean", "sum"]


class ChannelEncoder(nn.Module):
    """Attention from coordinate channels to feature channels, on each edge to the k nearest neighbours by feature.

        Q = (x_i, x_j - x_i)              (6,)      Eq. 1
        K = dense(f_i, f_j - f_i)         (C,)      Eq. 2
        V = linear(K)                     (6, C)    Eq. 3
        B = softmax_6(outer(Q, K)) * V    (6, C)    Eq. 4 to 6
        f'_i = max_j dense(max_6 B)       (C,)      Eq. 7 and 8

    Points (B, N, 3) and features (B, N, in_channels) give (B, N, out_channels).
    `spatial` is as for `EdgeConv`. `pooling` puts the mean or the sum in the place of `max_6` (Table 5).
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        k: int = 20,
        *,
        spatial: bool = False,
        pooling: ChannelPooling = "max",
    ) -> None:
        super().__init__()
        if pooling not in get_args(ChannelPooling):
            raise ValueError(f"pooling must be max, mean or sum, not {pooling!r}")
        self.k, self.spatial, self.pooling = k, spatial, pooling
        self.key = Dense(2 * in_channels, out_channels, slope=LEAKY)
        if spatial:
            self.key.amplify_offsets(in_channels)
        self.value = nn.Linear(out_channels, 6 * out_channels)
        # The largest of six unrelated projections is much the same in every channel. Six alike pass the key on.
        rows = self.value.weight.detach().view(6, out_channels, out_channels)
        rows.copy_(rows[0] + 0.1 * rows)
        nn.init.zeros_(self.value.bias)
        self.out = Dense(out_channels, out_channels, slope=LEAKY)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        return self.encode(points, feature_edges(self.key, features, feature_graph(features, self.k, self.spatial)))

    def encode(self, points: Tensor, edges: ops.Edges) -> Tensor:
        """From the linear part of the keys, on any graph."""
        key = self.key.norm.over_edges(edges)
        value = self.value
        norm = self.out.norm
        weight = self.out.linear.weight / (6 if self.pooling == "mean" else 1)
        summed = self.pooling != "max"
        return norm.finish(
            ops.pool_encoded_edges(edges, key, points, value.weight, value.bias, weight, norm.pooling(), summed)
        )
