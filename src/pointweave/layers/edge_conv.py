"""EdgeConv (Wang et al. 2019, "Dynamic Graph CNN for Learning on Point Clouds")."""

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense
from pointweave.layers.norm import LEAKY


def feature_edges(layer: Dense, x: Tensor, k: int) -> ops.Edges:
    """The layer's linear map of (x_i, x_j - x_i) for the k points j nearest to each i, with k times fewer products."""
    own, offset = layer.weights(x.shape[-1], x.shape[-1])
    return ops.Edges(ops.linear(x, offset), ops.linear(x, own - offset), ops.knn(x, x, k))


class EdgeConv(nn.Module):
    """`max_j dense(x_i, x_j - x_i)` over the k nearest neighbours in feature space, the point itself included.

    (B, N, in_channels) to (B, N, out_channels). `spatial` says that x starts with coordinates, for a better start.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 20, *, spatial: bool = False) -> None:
        super().__init__()
        self.k, self.dense = k, Dense(2 * in_channels, out_channels, slope=LEAKY)
        if spatial:
            self.dense.amplify_offsets(in_channels)

    def forward(self, x: Tensor) -> Tensor:
        norm = self.dense.norm
        return norm.finish(ops.pool_edges(feature_edges(self.dense, x, self.k), norm.pooling()))
