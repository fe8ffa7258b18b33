"""Our networks and the literal ones, made alike. The literal layers and rival engines are in ../shared/yardstick."""

import sys
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

import pointweave as pw

YARDSTICK = Path(__file__).parents[2] / "shared" / "yardstick"
if not YARDSTICK.is_dir():
    sys.exit(f"The benchmarks need the literal networks in {YARDSTICK}")
sys.path.append(str(YARDSTICK))
import literal  # noqa: E402
import rivals  # noqa: E402

CLASSES = 40


class LiteralCTSegmenter(literal.CTNet):
    def __init__(self):
        super().__init__()
        self.ups = nn.ModuleList(literal.Dense(a, b) for a, b in [(768, 256), (384, 128), (192, 64), (67, 64)])
        self.local_head, self.global_head = literal.head([64, 128], CLASSES), literal.head([768, 256], CLASSES)

    def forward(self, points):
        centres = points[:, : points.shape[1] // 2]
        near = literal.take(points, literal.knn(centres, points, self.s))
        local = self.local(torch.cat([near - centres[:, :, None], near], -1)).amax(2)
        skips, globals_ = [points], [self.glob(points)]
        for block in self.blocks:
            skips.append(local)
            centres, local, global_ = block(points, centres, local, globals_[-1])
            globals_.append(global_)
        for up, skip in zip(self.ups, reversed(skips), strict=True):
            spread = literal.interpolate(local, points[:, : local.shape[1]], points[:, : skip.shape[1]])
            local = up(torch.cat([spread, skip], -1))
        return self.local_head(local) + self.global_head(torch.cat(globals_[1:], -1))


class LiteralTCESegmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.k, self.encoders = 20, nn.ModuleList([literal.TCE(3, 64, 20), literal.TCE(64, 64, 20)])
        self.convs = nn.ModuleList(literal.EdgeConv(a, b, 20) for a, b in pairwise([64, 128, 256, 512]))
        self.embed, self.fuse = literal.Dense(512, 1024, literal.leaky), literal.Dense(2048, 512, literal.leaky)
        self.head = literal.head([512, 256], CLASSES, literal.leaky)

    def forward(self, points):
        size, levels = points.shape[1], [self.encoders[0](points, points)]
        levels.append(x := self.encoders[1](points, levels[0]))
        for conv, stride in zip(self.convs, (4, 16, 32), strict=True):
            centres = points[:, : size // stride]
            x = conv(centres, literal.take(x, literal.knn(centres, points[:, : x.shape[1]], self.k)).amax(2))
            levels.append(literal.interpolate(x, centres, points))
        levels.append(self.embed(x).amax(1, keepdim=True).expand(-1, size, -1))
        return self.head(self.fuse(torch.cat(levels, -1)))


class _MeanOverPoints(nn.Module):
    """Lets a segmenter take the yardstick's training step, which has one label a cloud."""

    def __init__(self, segmenter):
        super().__init__()
        self.segmenter = segmenter

    def forward(self, clouds):
        logits = self.segmenter(clouds)
        return logits.mean(1) if self.training else logits


def make_network(engine, name, task, neighbours=None):
    """The rivals are spared sampling: they take their input to be in farthest-point order already."""
    if engine == "pointweave":
        options = {"neighbours": neighbours} if neighbours else {}
        network = pw.create_model(name, task, num_classes=CLASSES, **options)
    else:
        segmenters = {"ctnet": LiteralCTSegmenter, "tcenet": LiteralTCESegmenter}
        network = rivals.build(name) if task == "classification" else segmenters[name]()
        for module in network.modules() if neighbours else []:
            if isinstance(module, literal.CTNet | literal.CTBlock):
                module.s = neighbours
            elif isinstance(getattr(module, "k", None), int):
                module.k = neighbours
    return network if task == "classification" else _MeanOverPoints(network)


def make_job(job, engine, network, batch, points, precision):
    """A function that runs one batch of inference, or one training step. Ours runs as the eager rival does."""
    clouds = nn.functional.normalize(torch.randn(batch, points, 3), dim=-1)
    prepare = rivals.inference if job == "infer" else rivals.training
    return prepare(network, clouds, engine, precision == "bf16")
