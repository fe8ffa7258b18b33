"""The baselines and ablations as a user would write them from the papers: every edge, in plain PyTorch.

They build on the literal layers of ../shared/yardstick, and like those they are spared sampling.
"""

from functools import partial
from itertools import pairwise

import torch
from subjects import CLASSES, LiteralCTSegmenter, LiteralTCESegmenter, literal
from torch import nn

Dense, take, knn, leaky = literal.Dense, literal.take, literal.knn, literal.leaky


def stack(*widths, act=nn.ReLU):
    return nn.Sequential(*(Dense(a, b, act) for a, b in pairwise(widths)))


def head(*widths, act=nn.ReLU):
    return literal.head(widths, CLASSES, act)


def beside(x, *shapes):
    return torch.cat([x, *(shape[:, None].expand(-1, x.shape[1], -1) for shape in shapes)], -1)


def spread(x, points, count):
    return literal.interpolate(x, points[:, : x.shape[1]], points[:, :count])


class PooledTCE(literal.TCE):
    def __init__(self, c_in, c, k, pool):
        super().__init__(c_in, c, k)
        self.pool = pool

    def forward(self, points, x):
        index = knn(x, x, self.k)
        query, key = literal.edges(points, index), self.key(literal.edges(x, index))
        attention = (query[..., None] * key[..., None, :]).softmax(-2)
        return self.out(self.pool(attention * self.value(key).unflatten(-1, (6, -1)), -2)).amax(2)


class FeaSt(nn.Module):
    def __init__(self, c_in, c, k):
        super().__init__()
        self.k, self.score, self.maps = k, nn.Linear(c_in, 8), nn.Linear(c_in, 8 * c, bias=False)
        self.norm = nn.Sequential(nn.BatchNorm1d(c), leaky())

    def forward(self, points, x):
        near = take(x, knn(x, x, self.k))
        shares = self.score(near - x[:, :, None]).softmax(-1)
        return self.norm((shares[..., None] * self.maps(near).unflatten(-1, (8, -1))).sum(3).mean(2).mT).mT


class GAC(nn.Module):
    def __init__(self, c_in, c, k):
        super().__init__()
        self.k, self.value, self.score = k, Dense(c_in, c, leaky), Dense(3 + c, c, leaky)
        self.norm = nn.Sequential(nn.BatchNorm1d(c), leaky())

    def forward(self, points, x):
        own = torch.cat([points, self.value(x)], -1)
        near = take(own, knn(x, x, self.k))
        return self.norm((self.score(near - own[:, :, None]).softmax(2) * near[..., 3:]).sum(2).mT).mT


def tcenet(segment, encoder="channel", pooling="max"):
    channel = literal.TCE if pooling == "max" else partial(PooledTCE, pool=getattr(torch, pooling))
    kind = {"channel": channel, "graph": literal.EdgeConv, "pointwise": FeaSt, "channelwise": GAC}[encoder]
    if not segment:
        return literal.GraphNet(kind)
    network = LiteralTCESegmenter()
    network.encoders = nn.ModuleList([kind(3, 64, 20), kind(64, 64, 20)])
    return network


class Unbridged(nn.Module):
    def __init__(self, segment, branches):
        super().__init__()
        self.segment, self.branches = segment, branches
        self.parts = LiteralCTSegmenter() if segment else literal.CTNet()

    def forward(self, points):
        run = {"convolution": [self.local], "transformer": [self.glob], "unbridged": [self.local, self.glob]}
        return sum(branch(points) for branch in run[self.branches])

    def local(self, points):
        centres = points[:, : points.shape[1] // 2]
        near = take(points, knn(centres, points, 32))
        skips, x = [points], self.parts.local(torch.cat([near - centres[:, :, None], near], -1)).amax(2)
        for block in self.parts.blocks:
            skips.append(x)
            xyz, count = points[:, : x.shape[1]], x.shape[1] // 2
            index, own = knn(xyz[:, :count], xyz, 32), x[:, :count, None].expand(-1, -1, 32, -1)
            grouped = torch.cat([take(xyz, index) - xyz[:, :count, None], take(x, index) - own, own], -1)
            x = block.conv2(block.conv1(grouped)).amax(2)
        if not self.segment:
            return self.parts.local_head(x.amax(1))
        for up, skip in zip(self.parts.ups, reversed(skips), strict=True):
            x = up(torch.cat([spread(x, points, skip.shape[1]), skip], -1))
        return self.parts.local_head(x)

    def glob(self, points):
        x = self.parts.glob(points)
        x = torch.cat([x := block.attention(x) for block in self.parts.blocks], -1)
        return self.parts.global_head(x if self.segment else x.amax(1))


class TNet(nn.Module):
    def __init__(self, size, front=None, act=nn.ReLU):
        super().__init__()
        self.front, self.embed = front or stack(size, 64, 128), Dense(128, 1024, act)
        self.back = nn.Sequential(stack(1024, 512, 256, act=act), nn.Linear(256, size * size))

    def forward(self, x):
        size = x.shape[-1]
        return x @ (self.back(self.embed(self.front(x)).amax(1)).view(-1, size, size) + torch.eye(size))


class PointNet(nn.Module):
    def __init__(self, segment):
        super().__init__()
        self.segment, self.align = segment, TNet(3)
        if segment:
            last = nn.Sequential(TNet(128), Dense(128, 512)), Dense(512, 2048)
            self.layers = nn.ModuleList([*stack(3, 64, 128, 128), *last])
            self.head = nn.Sequential(Dense(4928, 256), head(256, 256, 128))
        else:
            self.layers, self.head = nn.Sequential(Dense(3, 64), TNet(64), stack(64, 128, 1024)), head(1024, 512, 256)

    def forward(self, points):
        x = self.align(points)
        if not self.segment:
            return self.head(self.layers(x).amax(1))
        levels = [x := layer(x) for layer in self.layers]
        return self.head(torch.cat([*levels, x.amax(1, keepdim=True).expand_as(x)], -1))


def ball(layers, points, x, count, radius, k):
    index = knn(points[:, :count], points, k)
    far = (take(points, index) - points[:, :count, None]).norm(dim=-1) > radius
    index = torch.where(far, index[..., :1], index)
    return layers(torch.cat([take(points, index) - points[:, :count, None], take(x, index)], -1)).amax(2)


class PointNet2(nn.Module):
    def __init__(self, segment, encoder="none"):
        super().__init__()
        self.front = nn.ModuleList([literal.TCE(3, 64, 20), literal.TCE(64, 64, 20)] if encoder == "channel" else [])
        self.fine, self.coarse = stack(67 if self.front else 3, 64, 64, 128), stack(131, 128, 128, 256)
        self.whole, self.head = stack(259, 256, 512, 1024), head(128, 128) if segment else head(1024, 512, 256)
        ups = [stack(1280, 256, 256), stack(384, 256, 128), stack(131, 128, 128, 128)] if segment else []
        self.ups = nn.ModuleList(ups)

    def forward(self, points):
        x = points if self.front else points[..., :0]
        for layer in self.front:
            x = layer(points, x)
        fine = ball(self.fine, points, x, 512, 0.2, 32)
        coarse = ball(self.coarse, points[:, :512], fine, 128, 0.4, 64)
        x = self.whole(torch.cat([points[:, :128], coarse], -1)).amax(1)
        if self.ups:
            x = self.ups[0](beside(coarse, x))
            for up, skip in zip(self.ups[1:], (fine, points), strict=True):
                x = up(torch.cat([spread(x, points, skip.shape[1]), skip], -1))
        return self.head(x)


class EdgeStack(nn.Module):
    def __init__(self, c_in, *widths):
        super().__init__()
        self.layers = stack(2 * c_in, *widths, act=leaky)

    def forward(self, x):
        return self.layers(literal.edges(x, knn(x, x, 20))).amax(2)


class DGCNNSegmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.align = TNet(3, EdgeStack(3, 64, 128), leaky)
        self.layers = nn.ModuleList([EdgeStack(3, 64, 64), EdgeStack(64, 64, 64), EdgeStack(64, 64)])
        self.summary = Dense(192, 1024, leaky)
        self.head = nn.Sequential(Dense(1216, 256, leaky), head(256, 256, 128, act=leaky))

    def forward(self, points):
        x = self.align(points)
        x = torch.cat([x := layer(x) for layer in self.layers], -1)
        return self.head(beside(x, self.summary(x).amax(1)))


class TiedAttention(literal.OffsetAttention):
    def __init__(self, d):
        super().__init__(d)
        self.k = self.q


class PCT(nn.Module):
    def __init__(self, segment):
        super().__init__()
        self.segment, width = segment, 128 if segment else 256
        if not segment:
            self.first, self.groups = stack(3, 64, 64), nn.ModuleList([stack(128, 128, 128), stack(256, 256, 256)])
        self.entry = stack(3 if segment else 256, width, width)
        self.attentions = nn.ModuleList(TiedAttention(width) for _ in range(4))
        self.embed = Dense(512 if segment else 1280, 1024, leaky)
        self.head = nn.Sequential(Dense(3072, 512), head(512, 256)) if segment else head(1024, 512, 256, act=leaky)

    def attend(self, x):
        x = self.entry(x)
        return [x := layer(x) for layer in self.attentions]

    def forward(self, points):
        if self.segment:
            x = self.embed(torch.cat(self.attend(points), -1))
            return self.head(beside(x, x.amax(1), x.mean(1)))
        x = self.first(points)
        for group, count in zip(self.groups, (512, 256), strict=True):
            near = take(x, knn(points[:, :count], points[:, : x.shape[1]], 32))
            own = x[:, :count, None].expand_as(near)
            x = group(torch.cat([own, near - own], -1)).amax(2)
        return self.head(self.embed(torch.cat([*self.attend(x), x], -1)).amax(1))


LITERAL = {
    "ctnet": Unbridged,
    "tcenet": tcenet,
    "pointnet": PointNet,
    "pointnet2": PointNet2,
    "dgcnn": lambda segment: DGCNNSegmenter() if segment else literal.GraphNet(),
    "pct": PCT,
}
