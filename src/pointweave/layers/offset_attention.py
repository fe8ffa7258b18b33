"""Offset attention (Guo et al. 2021, "PCT: Point Cloud Transformer"), as Eq. 2 to 7 of the CT-block paper give it."""

from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense


class OffsetAttention(nn.Module):
    """`dense(A V - x) + x`, where A is `Q K^T` after a softmax over the queries, with its rows scaled to sum to 1.

    (B, N, channels) to the same shape.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Linear(channels, max(channels // 4, 1), bias=False) for _ in range(2))
        self.value, self.out = nn.Linear(channels, channels, bias=False), Dense(channels, channels)
        for weight in self.score_weights():
            nn.init.normal_(weight, std=0.17 * channels**-0.5)

    def score_weights(self) -> list[Tensor]:
        """The paper does not scale the scores. These must start small and learn slowly, or attention freezes."""
        return [self.query.weight, self.key.weight]

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (ops.linear(x, layer.weight) for layer in (self.query, self.key, self.value))
        return self.out(ops.offset_attention(query, key, value, x)).add_(x)
