"""The two kinds of attention that the channel-encoder paper puts in its encoder's place (Table 4)."""

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import OFFSET_GAIN, Dense
from pointweave.layers.edge_conv import feature_graph
from pointweave.layers.norm import LEAKY, Norm


class PointwiseAttention(nn.Module):
    """FeaStNet's convolution (Verma et al. 2018): each neighbour is shared out among the heads' weight matrices.

        q_j  = softmax_m(u_m . (f_j - f_i) + c_m)
        f'_i = activation(norm(mean_j sum_m q_jm W_m f_j))

    It is made and called as `ChannelEncoder` is.
    """

    def __init__(
        self, in_channels: int, out_channels: int, k: int = 20, *, spatial: bool = False, heads: int = 8
    ) -> None:
        super().__init__()
        self.k, self.spatial = k, spatial
        self.score = nn.Linear(in_channels, heads)
        self.out = Dense(heads * in_channels, out_channels, slope=LEAKY)
        if spatial:
            self.score.weight.detach()[:, :3] *= OFFSET_GAIN

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        indices = feature_graph(features, self.k, self.spatial)
        scores = ops.linear(features, self.score.weight)
        # Summing over the neighbours first leaves one product a point, not one an edge.
        mixed = ops.mix_edges(ops.Edges(scores, self.score.bias - scores, indices), features / indices.shape[2])
        return self.out(mixed)


class ChannelwiseAttention(nn.Module):
    """Graph attention convolution (Wang et al. 2019): each channel has its own softmax over the neighbours.

        h    = dense(f)
        a_j  = softmax_j(dense(x_j - x_i, h_j - h_i))
        f'_i = activation(norm(sum_j a_j * h_j))

    It is made and called as `ChannelEncoder` is.
    """

    def __init__(self, in_channels: int, out_channels: int, k: int = 20, *, spatial: bool = False) -> None:
        super().__init__()
        self.k, self.spatial = k, spatial
        self.value = Dense(in_channels, out_channels, slope=LEAKY)
        self.norm = Norm(out_channels, LEAKY)
        self.score = Dense(3 + out_channels, out_channels, slope=LEAKY)
        self.score.amplify_offsets(0)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        values = self.value(features)
        of_offset, of_difference = self.score.weights(3, values.shape[-1])
        scores = ops.linear(points, of_offset) + ops.linear(values, of_difference)
        edges = ops.Edges(scores, -scores, feature_graph(features, self.k, self.spatial))
        return self.norm(ops.attend_edges(edges, self.score.norm.over_edges(edges), values))
