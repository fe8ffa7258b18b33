"""EdgeConv (Wang et al. 2019, "Dynamic Graph CNN for Learning on Point Clouds")."""

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense
from pointweave.layers.norm import LEAKY


def feature_graph(x: Tensor, k: int, spatial: bool) -> Tensor:
    """Each point's k nearest by feature. Of `spatial` features only the coordinates count: colour is no distance."""
    place = x[..., :3] if spatial else x
    return ops.knn(place, place, k)


def feature_edges(layer: Dense, x: Tensor, indices: Tensor) -> ops.Edges:
    """The layer's linear map of (x_i, x_j - x_i) for the first points i and their neighbours j: one product a point."""
    own, offset = layer.weights(x.shape[-1], x.shape[-1])
    return ops.Edges(ops.linear(x, offset), ops.linear(x[:, : indices.shape[1]], own - offset), indices)


class EdgeConv(nn.Module):
    """`max_j dense(x_i, x_j - x_i)` over the k nearest neighbours in feature space, the point itself included.

    (B, N, in_channels) to (B, N, out_channels). `spatial` says that x starts with coordinates: they alone then choose
    the neighbours, and their offsets start with larger weights.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 20, *, spatial: bool = False) -> None:
        super().__init__()
        self.k = k
        self.spatial = spatial
        self.dense = Dense(2 * in_channels, out_channels, slope=LEAKY)
        if spatial:
            self.dense.amplify_offsets(in_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.dense.norm.finish(ops.pool_edges(self._edges(x), self.dense.norm.pooling()))

    def _edges(self, x: Tensor) -> ops.Edges:
        return feature_edges(self.dense, x, feature_graph(x, self.k, self.spatial))


class DoubleEdgeConv(EdgeConv):
    """`EdgeConv` with two dense layers, of the given widths, on each edge."""

    def __init__(self, in_channels: int, widths: tuple[int, int], k: int = 20, *, spatial: bool = False) -> None:
        super().__init__(in_channels, widths[0], k, spatial=spatial)
        self.second = Dense(*widths, slope=LEAKY)

    def forward(self, x: Tensor) -> Tensor:
        edges = self._edges(x)
        return self.second.pool_edges(edges, self.dense.norm.over_edges(edges))


class GraphConv(EdgeConv):
    """`EdgeConv`, called as `ChannelEncoder` is."""

    def forward(self, points: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(features)
