"""Each benchmark's name, size, terms and links."""

from dataclasses import dataclass
from typing import NamedTuple

from pointweave.config.terms import TaskName
from pointweave.data.benchmarks import labels

_HUB = "https://huggingface.co/datasets"


class Mirror(NamedTuple):
    url: str  # One that ends in .zip is unpacked.
    checksum: str  # Of this mirror's file, since mirrors repack.


@dataclass(frozen=True)
class Benchmark:
    name: str
    task: TaskName
    groups: tuple[str, ...]  # Its classes or categories.
    sizes: dict[str, int]  # The clouds in each split of the release that is downloaded.
    credit: str
    terms: str
    homepage: str
    folder: str  # In the cache.
    files: dict[str, tuple[Mirror, ...]]  # What that folder must hold, and the mirrors of each, in order.
    tolerance: float = 0  # How far off `sizes` may be, as a share, where the exact ones are not known.

    @property
    def notice(self) -> str:
        return f"{self.name}: {self.credit}. Terms of use: {self.terms} ({self.homepage})."


def _modelnet(name: str, classes: tuple[str, ...], train: int, test: int, *mirrors: Mirror) -> Benchmark:
    return Benchmark(
        name,
        "classification",
        classes,
        {"train": train, "test": test},
        credit="Wu et al., 3D ShapeNets: A Deep Representation for Volumetric Shapes, CVPR 2015",
        terms="for academic research only; the models' authors keep their copyright",
        homepage="https://modelnet.cs.princeton.edu",
        folder=name,
        files={"release": mirrors},
    )


def _scanobjectnn(
    variant: str, folder: str, suffix: str, train: int, test: int, *checksums: str, tolerance: float = 0
) -> Benchmark:
    paths = [f"{folder}/{split}_objectdataset{suffix}.h5" for split in ("training", "test")]
    mirrors = {
        path: (Mirror(f"{_HUB}/cminst/ScanObjectNN/resolve/main/{path}", checksum),)
        for path, checksum in zip(paths, checksums, strict=False)
    }
    return Benchmark(
        f"scanobjectnn{variant}",
        "classification",
        labels.SCANOBJECTNN,
        {"train": train, "test": test},
        credit="Uy et al., Revisiting Point Cloud Classification, ICCV 2019",
        terms="for non-commercial research, once you have agreed to the authors' terms form",
        homepage="https://hkust-vgd.github.io/scanobjectnn",
        folder="scanobjectnn",
        files={path: mirrors.get(path, ()) for path in paths},
        tolerance=tolerance,
    )


_ALL = [
    _modelnet(
        "modelnet40",
        labels.MODELNET40,
        9_840,
        2_468,
        Mirror(
            f"{_HUB}/Msun/modelnet40/resolve/main/modelnet40_ply_hdf5_2048.zip", "md5:5ae9e37d1527ff1500e41a7e9e2d50e4"
        ),
        Mirror(
            "https://shapenet.cs.stanford.edu/media/modelnet40_ply_hdf5_2048.zip",
            "md5:c9ab8e6dfb16f67afdab25e155c79e59",
        ),
    ),
    _modelnet(
        "modelnet10",
        labels.MODELNET10,
        3_991,
        908,
        Mirror(
            "https://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip",
            "md5:18f4c73879802c35aa6178f8e773a99e",
        ),
    ),
    Benchmark(
        "shapenetpart",
        "segmentation",
        tuple(labels.PARTS),
        {"train": 12_137, "val": 1_870, "test": 2_874},
        credit="Yi et al., A Scalable Active Framework for Region Annotation in 3D Shape Collections, 2016",
        terms="for non-commercial research and education, under ShapeNet's terms of use",
        homepage="https://shapenet.org",
        folder="shapenetpart",
        files={
            "release": tuple(
                Mirror(
                    f"{_HUB}/{repository}/resolve/main/shapenetcore_partanno_segmentation_benchmark_v0_normal.zip",
                    "sha256:0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe",
                )
                for repository in ("cminst/ShapeNet", "wangps/shapenet_segmentation")
            )
        },
    ),
    _scanobjectnn(
        "",
        "main_split",
        "_augmentedrot_scale75",
        11_416,
        2_882,
        "sha256:bd1ebda43155b112fac0ec9335723e66c4885449022002a2a8d370b56376eed5",
        "sha256:f23822ee2f1e1d18331e91334d74adb10c8718d72d503bfa76ebe0a9348a7ea1",
    ),
    _scanobjectnn("-obj-only", "main_split_nobg", "", 2_309, 581),
    _scanobjectnn("-obj-bg", "main_split", "", 2_309, 581),
    # Five perturbed copies of each object, less a few: PB_T50_RS lacks 1 % of them.
    _scanobjectnn("-pb-t25", "main_split", "_augmented25_norot", 5 * 2_309, 5 * 581, tolerance=0.02),
    _scanobjectnn("-pb-t25-r", "main_split", "_augmented25rot", 5 * 2_309, 5 * 581, tolerance=0.02),
    _scanobjectnn("-pb-t50-r", "main_split", "_augmentedrot", 5 * 2_309, 5 * 581, tolerance=0.02),
]
BENCHMARKS = {benchmark.name: benchmark for benchmark in _ALL}


def canonical_name(text: str) -> str | None:
    """The key in `BENCHMARKS` that `text` stands for, in any case and with _ for -."""
    name = text.lower().replace("_", "-")
    return "scanobjectnn" if name == "scanobjectnn-pb-t50-rs" else name if name in BENCHMARKS else None
