"""How the official releases lie on disk. Each layout finds the benchmarks that a folder offers."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pointweave.config.terms import Axis
from pointweave.data.benchmarks.catalogue import BENCHMARKS
from pointweave.data.benchmarks.entries import BatchFile, PointsAndLabelsEntry, TextEntry
from pointweave.data.benchmarks.labels import MODELNET10, MODELNET40, PARTS, SYNSETS
from pointweave.data.folders import Entry, scan, subfolders
from pointweave.data.layout import Split
from pointweave.errors import PointweaveError, naming
from pointweave.io import names
from pointweave.io.lines import content_lines, decode, read_json

_SPLITS: tuple[Split, ...] = ("train", "val", "test")
_TRAIN_AND_TEST: tuple[Split, ...] = ("train", "test")
_WITH_NORMALS = (*names.XYZ, *names.NORMALS)
_MODELNET_SIZES = {"modelnet40": {"train": 9_843, "test": 2_468}}  # The HDF5 copy lacks three of these.
_MODELNET_BATCHES = [f"ply_data_{part}.h5" for part in (*(f"train{n}" for n in range(5)), "test0", "test1")]


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    up: Axis = "y"
    sizes: dict[str, int] | None = None  # Of the whole release, if not those of the one that is downloaded.
    flaw: str | None = None  # Why this is not the whole release, where the layout can tell.


Offers = dict[str, Callable[[], Listing]]  # By the benchmark's name.


def offers_of(folder: Path) -> Offers:
    """Empty if the folder is in no official layout."""
    layouts = (_hdf5, _resampled, _shapenetpart, _scanobjectnn, _meshes)
    with naming(folder):
        return next(filter(None, (layout(folder) for layout in layouts)), {})


def _absences(paths: Iterable[Path]) -> str | None:
    present = [path.is_file() for path in paths]
    return None if all(present) else f"{present.count(False):,} of its {len(present):,} listed files are absent"


def _those_present(listed: list[Entry], sizes: dict[str, int] | None = None) -> Listing:
    present = [entry for entry in listed if entry.path.is_file()]
    return Listing(present, sizes=sizes, flaw=_absences(entry.path for entry in listed))


def _lines(path: Path) -> list[str]:
    with naming(path):
        return [line.strip() for line in content_lines(decode(path.read_bytes()))] if path.exists() else []


def _hdf5(folder: Path) -> Offers:
    """ModelNet40 and ShapeNetPart name their files alike; only the second labels its points."""
    files = [(split, path) for split in _SPLITS for path in sorted(folder.glob(f"ply_data_{split}[0-9]*.h5"))]
    if not (batches := [(split, BatchFile(path)) for split, path in files]):
        return {}
    if not any(batch.has_parts for _, batch in batches):
        classes = tuple(_lines(folder / "shape_names.txt")) or MODELNET40
        flaw = _absences(folder / name for name in _MODELNET_BATCHES)
        return {"modelnet40": lambda: Listing(_unbatched(batches, classes), flaw=flaw)}
    if bare := [batch.path for _, batch in batches if not batch.has_parts]:
        raise PointweaveError(f"{bare[0]}: has no array of part ids called 'pid', though the files beside it do")
    return {"shapenetpart": lambda: Listing(_unbatched(batches, tuple(PARTS)))}


def _unbatched(batches: Iterable[tuple[Split, BatchFile]], groups: tuple[str, ...]) -> list[Entry]:
    return [entry for split, batch in batches for entry in batch.entries(split, groups)]


def _scanobjectnn(folder: Path) -> Offers:
    def listing(paths: list[Path], flaw: str | None) -> Listing:
        batches = [
            (split, BatchFile(path)) for split, path in zip(_TRAIN_AND_TEST, paths, strict=True) if path.is_file()
        ]
        return Listing(_unbatched(batches, BENCHMARKS["scanobjectnn"].groups), flaw=_absences(paths) or flaw)

    offers: Offers = {}
    here = folder.resolve().name
    for name, benchmark in BENCHMARKS.items():
        files = [Path(file) for file in benchmark.files]
        if benchmark.folder != "scanobjectnn":
            continue
        home = files[0].parent.name
        if any((folder / file).is_file() for file in files):
            offers[name] = partial(listing, [folder / file for file in files], None)
        elif here.endswith("nobg") == home.endswith("nobg") and any((folder / file.name).is_file() for file in files):
            # The authors' other splits have the same file names.
            flaw = None if here == home else f"its files are not in a folder called {home}"
            offers[name] = partial(listing, [folder / file.name for file in files], flaw)
    return offers


def _resampled(folder: Path) -> Offers:
    def listing(name: str) -> Listing:
        listed: list[Entry] = []
        for split in _TRAIN_AND_TEST:
            for shape in sorted(_lines(path := folder / f"{name}_{split}.txt")):
                if not (found := re.fullmatch(r"(\w[\w -]*)_\w+", shape)):
                    raise PointweaveError(f"{path}: has {shape!r:.60}, where a name like 'airplane_0001' is needed")
                listed.append(TextEntry(folder / found[1] / f"{shape}.txt", split, found[1], _WITH_NORMALS))
        return _those_present(listed, _MODELNET_SIZES.get(name))

    return {
        name: partial(listing, name)
        for name in ("modelnet40", "modelnet10")
        if any((folder / f"{name}_{split}.txt").is_file() for split in _TRAIN_AND_TEST) and any(folder.glob("*/*.txt"))
    }


def _shapenetpart(folder: Path) -> Offers:
    if not (synsets := [synset for synset in SYNSETS if (folder / synset).is_dir()]):
        return {}
    lists = {split: folder / "train_test_split" / f"shuffled_{split}_file_list.json" for split in _SPLITS}
    lists = {split: path for split, path in lists.items() if path.is_file()}
    is_first_release = any((folder / synset / "points_label").is_dir() for synset in synsets)
    if not (is_first_release or lists or (folder / "synsetoffset2category.txt").is_file()):
        return {}
    pattern = "points/{}.pts" if is_first_release else "{}.txt"

    def entry(synset: str, shape: str, split: Split | None) -> Entry:
        place = folder / synset / pattern.format(shape), split, SYNSETS[synset]
        return PointsAndLabelsEntry(*place) if is_first_release else TextEntry(*place, (*_WITH_NORMALS, "part"))

    def listing() -> Listing:
        if lists:
            return _those_present([entry(*shape, split) for split, path in lists.items() for shape in _shapes(path)])
        files = [
            (synset, path) for synset in synsets for path in sorted((folder / synset).glob(pattern.format("[!.]*")))
        ]
        return Listing(
            [entry(synset, path.stem, None) for synset, path in files], flaw="it has no train_test_split lists"
        )

    return {"shapenetpart": listing}


def _shapes(path: Path) -> list[tuple[str, str]]:
    """The synset and id of each shape in one of ShapeNetPart's lists."""
    items = read_json(path)
    shapes = []
    with naming(path):
        for item in items if isinstance(items, list) else [items]:
            if not (found := re.fullmatch(r"\w+/(\d+)/([\w-]+)", str(item))) or found[1] not in SYNSETS:
                raise ValueError(f"has {item!r:.60}, where 'shape_data/SYNSET/ID' of a known category is needed")
            shapes.append((found[1], found[2]))
        return sorted(shapes)


def _meshes(folder: Path) -> Offers:
    """Anyone may keep meshes by class and split, so every file must also be named as ModelNet names it."""
    classes = {path.name for path in subfolders(folder)}
    if not (classes <= set(MODELNET40) and any(any(folder.glob(f"{name}/t*/{name}_*.off")) for name in classes)):
        return {}
    entries = scan(folder)
    if not all(
        re.fullmatch(
            rf"{entry.group}/(train|test)/{entry.group}_\d{{4}}\.off", entry.path.relative_to(folder).as_posix()
        )
        for entry in entries
    ):
        return {}
    name = "modelnet10" if classes <= set(MODELNET10) else "modelnet40"
    return {name: lambda: Listing(entries, "z", _MODELNET_SIZES.get(name))}
