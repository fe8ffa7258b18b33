"""The networks for whole scenes: a U over a pyramid of grids, and a head that sees each point itself."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

from pointweave import ops
from pointweave.config.terms import CELLS_PER_UNIT
from pointweave.errors import PointweaveError
from pointweave.layers import Dense, Head, PointConv, SceneConvBlock, SceneCTBlock, SceneEncoderBlock
from pointweave.layers.channel_encoder import ChannelPooling
from pointweave.layers.dense import stack
from pointweave.layers.pyramid import SHAPE_WIDTH, Level, build_pyramid, side_by_side
from pointweave.models.ctnet import Branches
from pointweave.models.network import Heads, Network
from pointweave.models.tcenet import Encoder

_CHANNELS = (32, 64, 96, 128, 128)  # Of each level.
_BLOCKS = (1, 1, 2, 2, 2)
_FINE_LEVELS = 3  # Those above are coarse enough for attention.
_ENCODED_LEVELS = 2  # As many as the channel encoder's paper has layers of it.


class _Stage(nn.Module):
    """The blocks of one level. A CT-block's global branch starts from the level's input, and joins its output."""

    def __init__(self, blocks: list[nn.Module], channels: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.attends = isinstance(first := blocks[0], SceneCTBlock)
        if isinstance(first, SceneCTBlock):
            width = first.attention.value.in_features
            self.to_global, self.join = Dense(channels, width), Dense(channels + width, channels)

    def forward(self, level: Level, local: Tensor) -> Tensor:
        if not self.attends:
            for block in self.blocks:
                local = block(level, local)
            return local
        global_ = self.to_global(local)
        for block in self.blocks:
            local, global_ = block(level, local, global_)
        return self.join.joined(local, global_) + local


class SceneNetwork(Network):
    """It takes any number of points, in any order, whose coordinates are in units of CELLS_PER_UNIT finest cells."""

    def __init__(
        self, num_classes: int, in_channels: int, neighbours: int, block: Callable[[int, int], nn.Module]
    ) -> None:
        """`block` makes one for a level's number and channels."""
        super().__init__()
        self.neighbours = neighbours
        self.embed = stack(SHAPE_WIDTH + in_channels, _CHANNELS[0])
        self.downs = nn.ModuleList(PointConv(fine, SHAPE_WIDTH, coarse) for fine, coarse in pairwise(_CHANNELS))
        self.stages = nn.ModuleList(
            _Stage([block(number, channels) for _ in range(count)], channels)
            for number, (channels, count) in enumerate(zip(_CHANNELS, _BLOCKS, strict=True))
        )
        self.ups = nn.ModuleList(PointConv(coarse, fine, fine) for fine, coarse in pairwise(_CHANNELS))
        self.refine = nn.ModuleList(SceneConvBlock(channels) for channels in _CHANNELS[:2])
        self.to_points = PointConv(_CHANNELS[0], in_channels - 3, _CHANNELS[0])
        self.head = Head(_CHANNELS[:1], num_classes)

    def heads(self, cloud: Tensor, category: Tensor | None = None) -> Heads:
        features = cloud[..., 3:].flatten(0, 1)[None].contiguous()
        points, levels, means = self._pyramid(cloud[..., :3], features)
        first = levels[0]
        skips = [self.stages[0](first, self.embed(ops.join(first.shape, first.lean, means)))]
        for (below, level), down, stage in zip(pairwise(levels), self.downs, self.stages[1:], strict=True):
            source, own = ops.Placed(skips[-1], below.points / 2), ops.Placed(level.shape, level.points)
            skips.append(stage(level, down(source, own, level.children)))
        local = skips.pop()
        for number in reversed(range(len(skips))):
            level, above = levels[number : number + 2]
            local = self.ups[number](
                ops.Placed(local, above.points * 2), ops.Placed(skips.pop(), level.points), above.parents
            )
            if number < len(self.refine):
                local = self.refine[number](level, local)
        logits = self.head(self.to_points(ops.Placed(local, first.points), ops.Placed(features, points), first.parents))
        return Heads([logits.reshape(*cloud.shape[:2], -1)])

    def _pyramid(self, points: Tensor, features: Tensor) -> tuple[Tensor, list[Level], Tensor]:
        points = side_by_side(points * CELLS_PER_UNIT, len(self.stages))
        return points, *build_pyramid(points, features, self.neighbours, [bool(x.attends) for x in self.stages])


class CTNet(SceneNetwork):
    def __init__(
        self,
        num_classes: int,
        in_channels: int = 4,
        *,
        branches: Branches = "both",
        neighbours: int = 12,
        width: int = 64,
    ) -> None:
        if branches == "transformer":
            raise PointweaveError("a scene's network needs its convolution branch: choose other --branches")

        def block(level: int, channels: int) -> nn.Module:
            if level < _FINE_LEVELS or branches == "convolution":
                return SceneConvBlock(channels)
            return SceneCTBlock(channels, width, bridged=branches == "both")

        super().__init__(num_classes, in_channels, neighbours, block)


class TCENet(SceneNetwork):
    def __init__(
        self,
        num_classes: int,
        in_channels: int = 4,
        *,
        encoder: Encoder = "channel",
        pooling: ChannelPooling = "max",
        neighbours: int = 12,
    ) -> None:
        if encoder != "channel":
            raise PointweaveError("for scenes, tcenet has only --encoder channel")

        def block(level: int, channels: int) -> nn.Module:
            return SceneEncoderBlock(channels, pooling) if level < _ENCODED_LEVELS else SceneConvBlock(channels)

        super().__init__(num_classes, in_channels, neighbours, block)
