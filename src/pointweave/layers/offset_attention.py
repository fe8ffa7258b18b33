"""Offset attention (Guo et al. 2021, "PCT: Point Cloud Transformer"), as Eq. 2 to 7 of the CT-block paper give it."""

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense


class OffsetAttention(nn.Module):
    """`dense(A V - x) + x`, where A is `Q K^T` after a softmax over the queries, with its rows scaled to sum to 1.

    (B, N, channels) to the same shape. With `tied`, as in PCT's own networks, the queries are also the keys.
    """

    def __init__(self, channels: int, *, tied: bool = False) -> None:
        super().__init__()
        self.query = nn.Linear(channels, max(channels // 4, 1), bias=False)
        self.key = None if tied else nn.Linear(channels, self.query.out_features, bias=False)
        self.value = nn.Linear(channels, channels, bias=False)
        self.out = Dense(channels, channels)
        for weight in self.score_weights():
            nn.init.normal_(weight, std=0.17 * channels**-0.5)

    def score_weights(self) -> list[Tensor]:
        """The paper does not scale the scores. These must start small and learn slowly, or attention freezes."""
        return [layer.weight for layer in (self.query, self.key) if layer]

    def forward(self, x: Tensor) -> Tensor:
        query = ops.linear(x, self.query.weight)
        key = ops.linear(x, self.key.weight) if self.key else query
        value = ops.linear(x, self.value.weight)
        return self.out(ops.offset_attention(query, key, value, x)).add_(x)
