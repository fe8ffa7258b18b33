"""Reading a run's scenes onto disk, with the settings that reading depends on."""

from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from pointweave.config import Preprocessing, Recipe
from pointweave.config.terms import FEATURE_WIDTHS, LAS_OTHER
from pointweave.data.bad_files import collecting
from pointweave.data.dataset import Dataset
from pointweave.data.folders import Entry
from pointweave.data.scenes.areas import count_labels
from pointweave.data.scenes.reading import LabelBook, TileReader
from pointweave.data.scenes.recognising import scan_of
from pointweave.data.scenes.squares import Squares
from pointweave.errors import PointweaveError
from pointweave.inference.threads import usable_threads
from pointweave.io import finite_rows
from pointweave.io.scans import Scan
from pointweave.io.spill import Spill
from pointweave.models.checkpoint import Checkpoint
from pointweave.sampling.scenes.crops import OPTIONAL_FEATURES
from pointweave.sampling.scenes.frames import in_metres
from pointweave.sampling.scenes.patches import Scene
from pointweave.sampling.scenes.rows import feature_of, row_width
from pointweave.sampling.scenes.spacing import grid_for, spacing_of
from pointweave.sampling.scenes.tiles import Tile, lay_out
from pointweave.terminal import track

PLOT_CELLS = 32  # Along the squares by which labels are counted.
_DEFAULT_POINTS = 8192
_MEASURED_FILES, _MEASURED_POINTS = 8, 1_000_000
_UNFINISHED = 0.25  # A finished tile has ground nearly everywhere, so far fewer of its plots hold class 1 alone.


class TrainingTile(NamedTuple):
    entry: Entry
    tile: Tile
    scene: Scene
    counts: np.ndarray  # As `count_labels` gives them, by plot.
    checksum: int
    has_las_classes: bool


class SceneSurvey(NamedTuple):
    recipe: Recipe
    dataset: Dataset
    settings: Preprocessing
    book: LabelBook
    samples: list[TrainingTile]
    problems: list[str]  # With the files that gave no tile.

    @property
    def plots(self) -> Squares:
        return Squares(PLOT_CELLS * float(self.settings.grid or 0))


class Measures(NamedTuple):
    spacing: float  # In metres.
    features: set[str]  # Of those that are used unasked.


def measure(scan: Scan, settings: Preprocessing) -> Measures:
    random, share = np.random.default_rng(0), min(_MEASURED_POINTS / scan.count, 1)
    samples, features = [], set()
    for cloud in scan.chunks(usable_threads()):
        rows = finite_rows(cloud.points)
        samples.append(in_metres(cloud.points[rows[random.random(len(rows)) < share]], scan, settings))
        features |= {name for name in OPTIONAL_FEATURES if feature_of(cloud, name) is not None}
    if not len(points := np.concatenate(samples)):
        raise PointweaveError(f"{scan.name}: has no point with three coordinates")
    return Measures(spacing_of(points, share), features)


def survey(
    asked: Recipe,
    dataset: Dataset,
    start: Checkpoint | None,
    ids: dict | None,
    stack: ExitStack,
    progress: bool,
    temp_dir: Path | None = None,
) -> SceneSurvey:
    """`ids` are what the labels meant when the run began, if it is being resumed. `stack` removes the files on disk."""
    _refuse_object_settings(asked)
    scans = {}
    problems: list[str] = []
    for entry in dataset.entries:
        if entry.split != "test":
            with collecting(problems):
                scans[entry] = scan_of(entry, asked.label)
    if not problems and all(entry.split == "val" for entry in scans):
        raise PointweaveError(f"{dataset.root}: has no training files, only validation or test ones")
    recipe = _fitted(_inherited(asked, start), list(scans.values()))
    settings = _reading_settings(recipe, dataset, ids)
    spill = stack.enter_context(Spill(temp_dir, np.int32, row_width(settings)))
    found = SceneSurvey(recipe, dataset, settings, LabelBook(), [], problems)
    readers = _read(lay_out(list(scans.values()), settings), found, spill, progress)
    fields = _scales(recipe, list(readers.values()), start)
    entries = list(scans)
    for place, reader in readers.items():
        with collecting(problems):
            reader.check(fields)
            neighbours = [readers[other].patches for other in reader.tile.neighbours if other in readers]
            counts = count_labels(reader.patches, reader.tile.frame, found.plots)
            scene = Scene(reader.patches, neighbours)
            found.samples.append(
                TrainingTile(entries[place], reader.tile, scene, counts, reader.checksum, reader.has_las_classes)
            )
    return _with_class_1_settled(found._replace(settings=settings.changed(fields=fields)))


def _read(tiles: list[Tile], found: SceneSurvey, spill: Spill, progress: bool) -> dict[int, TileReader]:
    """By their places, those that can be read."""
    readers = {}
    for place, tile in enumerate(track(tiles, "Reading", progress)):
        with collecting(found.problems):
            reader = TileReader(tile, found.settings, spill, found.book)
            for cloud in tile.scan.chunks(usable_threads()):
                reader.add(cloud)
            reader.check({})
            readers[place] = reader
    return readers


def _refuse_object_settings(asked: Recipe) -> None:
    names = "mix", "compile", "first_rows", "group_by", "height", "estimate_normals", "align", "even", "detail", "shift"
    given = [f"--{name.replace('_', '-')}" for name in names if getattr(asked, name)]
    if asked.rotation == "any":
        given.append("--rotation any")
    if "normals" in asked.features:
        given.append("--features normals")
    given += [f"--field {name}" for name in asked.field if name.casefold() in FEATURE_WIDTHS]
    if given:
        raise PointweaveError(f"{given[0]} is not for scenes")


def _inherited(asked: Recipe, start: Checkpoint | None) -> Recipe:
    if not start:
        return asked
    learnt = start.card.preprocessing
    inputs = {"features": learnt.features, "field": tuple(learnt.fields)}
    asked = asked.changed(**{name: value for name, value in inputs.items() if name not in asked.given()})
    return asked.filled(grid=learnt.grid, points=learnt.points, up=learnt.up)


def _fitted(asked: Recipe, scans: list[Scan]) -> Recipe:
    asked = asked.filled(task="scene", up="z", gltf_up="y", points=_DEFAULT_POINTS)
    if asked.grid and "features" in asked.given():
        return asked
    measures = []
    for scan in scans[:: -(-len(scans) // _MEASURED_FILES) or 1]:
        with suppress(PointweaveError):  # Reading it will say what is wrong.
            measures.append(measure(scan, Preprocessing.of(points=1, up=asked.up)))
    if "features" not in asked.given():
        uses = Counter(name for one in measures for name in one.features)
        asked = asked.changed(features=[name for name, count in uses.items() if 2 * count >= len(measures)])
    return asked.filled(grid=grid_for([one.spacing for one in measures] or [1]))


def _reading_settings(recipe: Recipe, dataset: Dataset, ids: dict | None) -> Preprocessing:
    given = recipe.model_dump(include={"points", "up", "gltf_up", "features", "grid"})
    settings = Preprocessing.of(**given, fields=dict.fromkeys(recipe.field, (0, 1)))
    if ids:
        return settings.changed(**ids)
    settings = dataset.label_ids.added_to(settings).changed(either=dataset.label_ids.either)
    if recipe.unclassified == "unlabelled":
        return settings.changed(aliases=settings.aliases | {LAS_OTHER: -1})
    if recipe.unclassified == "other" and settings.aliases.get(LAS_OTHER) == -1:
        return settings.changed(aliases={id_: first for id_, first in settings.aliases.items() if id_ != LAS_OTHER})
    return settings


def _scales(recipe: Recipe, readers: list[TileReader], start: Checkpoint | None) -> dict[str, tuple[float, float]]:
    """Each field's mean and deviation in a usual file, so that one on another scale stands out."""
    known = start.card.preprocessing.fields if start else {}
    scales = {}
    for name in recipe.field:
        means, deviations = zip(*[reader.scale_of(name) for reader in readers] or [(0, 1)], strict=True)
        scales[name] = known.get(name, (median(means), median(deviations) or max(deviations) or 1.0))
    return scales


def _with_class_1_settled(found: SceneSurvey) -> SceneSurvey:
    labels, named = found.book.labels, found.dataset.label_ids.names
    las_tiles = [one for one in found.samples if one.has_las_classes]
    if found.recipe.unclassified or LAS_OTHER not in labels or LAS_OTHER in named or not las_tiles:
        return found
    code = labels.index(LAS_OTHER)
    plots = sum(len(set(one.counts[one.counts[:, 1] >= 0, 0])) for one in las_tiles)
    with_others = sum(
        len(set(one.counts[(one.counts[:, 1] >= 0) & (one.counts[:, 1] != code), 0])) for one in las_tiles
    )
    if plots - with_others <= _UNFINISHED * plots:
        return found._replace(recipe=found.recipe.changed(unclassified="other"))
    labels[code] = None
    settings = found.settings.changed(aliases=found.settings.aliases | {LAS_OTHER: -1})
    return found._replace(recipe=found.recipe.changed(unclassified="unlabelled"), settings=settings)
