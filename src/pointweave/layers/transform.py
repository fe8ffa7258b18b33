"""The T-net (Qi et al. 2017, "PointNet"), which aligns a cloud or its features."""

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.dense import Dense
from pointweave.layers.norm import RELU


class Transform(nn.Module):
    """`x @ A`, where the matrix A is predicted from the cloud and starts near the identity.

    `front` takes x (B, N, size) to (B, N, 128). Returns the product, and A (B, size, size).
    """

    def __init__(self, size: int, front: nn.Module, *, slope: float = RELU) -> None:
        super().__init__()
        self.front = front
        self.embed = Dense(128, 1024, slope=slope)
        self.hidden = nn.Sequential(Dense(1024, 512, slope=slope), Dense(512, 256, slope=slope))
        self.change = nn.Linear(256, size * size)
        nn.init.normal_(self.change.weight, std=1e-3 / size)
        nn.init.zeros_(self.change.bias)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size = x.shape[-1]
        hidden = self.hidden(self.embed.pool(self.front(x)))
        change = ops.linear(hidden, self.change.weight) + self.change.bias
        matrix = torch.eye(size, device=x.device) + change.unflatten(1, (size, size))
        with torch.autocast(x.device.type, enabled=False):  # It may turn coordinates.
            return x.to(matrix.dtype) @ matrix, matrix

    def turn(self, cloud: Tensor) -> Tensor:
        """A cloud with its coordinates transformed, and its other channels as they were."""
        return torch.cat([self(cloud[..., :3])[0], cloud[..., 3:]], -1)
