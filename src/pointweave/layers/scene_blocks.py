"""The CT-block at the scale of a scene, on the levels of a pyramid. Nothing here knows where a point is."""

import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.layers.channel_encoder import ChannelEncoder, ChannelPooling
from pointweave.layers.dense import Dense
from pointweave.layers.norm import LEAKY, NO_ACTIVATION, Norm
from pointweave.layers.offset_attention import OffsetAttention
from pointweave.layers.pyramid import Level


class PointConv(nn.Module):
    """`norm(max_j linear(f_j, p_j - p_i, f_i))` over the source's points j that `indices` (B, M, k) names.

    It serves within a level, from a level to the one above, and with k = 1 back down.
    """

    def __init__(self, source_channels: int, own_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(source_channels + 3 + own_channels, out_channels, bias=False)
        self.norm = Norm(out_channels, LEAKY)

    def forward(self, source: ops.Placed, own: ops.Placed, indices: Tensor) -> Tensor:
        if self.norm.training:
            return self.norm(ops.point_conv(source, own, indices, self.linear.weight))
        return ops.point_conv(source, own, indices, self.linear.weight, self.norm.activation(None))


class SceneConvBlock(nn.Module):
    """The convolution branch alone, with a shortcut: `local' = local + conv2(conv1(local))`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = PointConv(channels, channels, channels)
        self.conv2 = Dense(channels, channels, slope=NO_ACTIVATION)

    def forward(self, level: Level, local: Tensor) -> Tensor:
        return self.conv2(self._conv1(level, local)).add_(local)

    def _conv1(self, level: Level, local: Tensor) -> Tensor:
        placed = ops.Placed(local, level.points)
        return self.conv1(placed, placed, level.neighbours)


class SceneCTBlock(SceneConvBlock):
    """Eq. 1 of the CT-block paper, with attention inside overlapping windows, so that a scene may have any size:

        global' = attention(up(conv1(local)) + global)
        local'  = local + conv2(conv1(local) + down(global'))

    Without the bridge there is no `up` or `down`, and the branches only meet after the block.
    """

    def __init__(self, channels: int, width: int, *, bridged: bool = True) -> None:
        super().__init__(channels)
        self.attention = OffsetAttention(width)
        self.up = Dense(channels, width, slope=NO_ACTIVATION) if bridged else None
        self.down = Dense(width, channels, slope=NO_ACTIVATION) if bridged else None

    def forward(self, level: Level, local: Tensor, global_: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        conv1 = self._conv1(level, local)
        global_ = self._attend(level, self.up(conv1).add_(global_) if self.up else global_)
        return self.conv2(self.down(global_).add_(conv1) if self.down else conv1).add_(local), global_

    def _attend(self, level: Level, global_: Tensor) -> Tensor:
        """Each point gets the mean of what its windows add to it."""
        assert level.windows is not None
        members = level.windows.flatten()
        windows = global_[0].index_select(0, members).unflatten(0, level.windows.shape)
        added = (self.attention(windows) - windows).flatten(0, 1).to(global_.dtype)
        counts = added.new_zeros(global_.shape[1], 1).index_add_(0, members, torch.ones_like(added[:, :1]))
        return global_ + torch.zeros_like(global_[0]).index_add(0, members, added) / counts.clamp_min(1)


class SceneEncoderBlock(nn.Module):
    """The channel encoder in the place of a convolution.

    Its queries are a point's coordinates, which in a scene would tell where a file was cut. So each point's offset
    from the middle of its neighbourhood stands in for them.
    """

    def __init__(self, channels: int, pooling: ChannelPooling = "max") -> None:
        super().__init__()
        self.encoder = ChannelEncoder(channels, channels, pooling=pooling)
        self.offsets = nn.Linear(3, channels, bias=False)

    def forward(self, level: Level, local: Tensor) -> Tensor:
        of_own, of_source = self.encoder.key.weights(local.shape[-1], local.shape[-1])
        places = ops.linear(level.points, self.offsets.weight)
        edges = ops.Edges(ops.linear(local, of_source) + places, ops.linear(local, of_own) - places, level.neighbours)
        return self.encoder.encode(level.lean.contiguous(), edges) + local
