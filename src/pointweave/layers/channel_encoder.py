"""The Transformer Channel Encoder (Xu et al., "Adaptive Channel Encoding Transformer for Point Cloud Analysis")."""

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense
from pointweave.layers.edge_conv import feature_edges
from pointweave.layers.norm import LEAKY


class ChannelEncoder(nn.Module):
    """Attention from coordinate channels to feature channels, on each edge to the k nearest neighbours by feature.

        Q = (x_i, x_j - x_i)              (6,)      Eq. 1
        K = dense(f_i, f_j - f_i)         (C,)      Eq. 2
        V = linear(K)                     (6, C)    Eq. 3
        B = softmax_6(outer(Q, K)) * V    (6, C)    Eq. 4 to 6
        f'_i = max_j dense(max_6 B)       (C,)      Eq. 7 and 8

    Points (B, N, 3) and features (B, N, in_channels) give (B, N, out_channels).
    `spatial` says that the features start with coordinates, for a better start.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 20, *, spatial: bool = False) -> None:
        super().__init__()
        self.k = k
        self.key = Dense(2 * in_channels, out_channels, slope=LEAKY)
        if spatial:
            self.key.amplify_offsets(in_channels)
        self.value = nn.Linear(out_channels, 6 * out_channels)
        self.out = Dense(out_channels, out_channels, slope=LEAKY)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        edges = feature_edges(self.key, features, self.k)
        key, value, out = self.key.norm.over_edges(edges), self.value, self.out
        return out.norm.finish(
            ops.pool_encoded_edges(edges, key, points, value.weight, value.bias, out.linear.weight, out.norm.pooling())
        )
