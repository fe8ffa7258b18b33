"""Reading a run's data, with the settings that reading depends on."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from pointweave.config import Preprocessing, Recipe
from pointweave.config.terms import LAS_NOISE
from pointweave.data.dataset import Dataset
from pointweave.data.samples import Sample, Store, by_group
from pointweave.errors import PointweaveError, warn
from pointweave.models.checkpoint import Checkpoint
from pointweave.tasks import TASKS
from pointweave.terminal import track
from pointweave.training.inheriting import inherit

_DEFAULT_POINTS, _PROTOCOL_POINTS = 512, 1024
_ENOUGH_POINTS = 48  # Of a part in its subset: with fewer, a view holds too few to learn it from.
_OTHER_SCALE = 32  # Clouds of one class whose intensity is this many times apart are on two scales.


class Survey(NamedTuple):
    recipe: Recipe
    dataset: Dataset
    store: Store
    samples: list[Sample]
    problems: list[str]  # With the files that gave no sample.


def survey(
    asked: Recipe, dataset: Dataset, start: Checkpoint | None, ids: dict | None, stack: ExitStack, progress: bool
) -> Survey:
    """`ids` are what the labels meant when the run began, if it is being resumed. `stack` closes the store."""
    scene_settings = {"--grid": asked.grid, "--field": asked.field, "--unclassified": asked.unclassified}
    for option, value in (scene_settings | {"--features returns": "returns" in asked.features}).items():
        if value:
            raise PointweaveError(f"{option} is only for --task scene")
    entries = [entry for entry in dataset.entries if entry.split != "test"]
    if all(entry.split == "val" for entry in entries):
        raise PointweaveError(f"{dataset.root}: has no training files, only validation or test ones")
    former = start.card.preprocessing if start else None

    def read(recipe: Recipe) -> Survey:
        recipe = _fitted(recipe, dataset)
        noise = [id_ for id_ in LAS_NOISE if former and id_ in former.las_classes]
        settings = reading_settings(recipe).changed(las_classes=noise)
        settings = settings.changed(**ids) if ids else dataset.label_ids.added_to(settings)
        first_rows = recipe.points if recipe.first_rows else None
        store = stack.enter_context(Store(dataset, settings, recipe.label, first_rows, former))
        return Survey(recipe, dataset, store, *store.load(track(entries, "Reading", progress)))

    if dataset.up not in (None, asked.up or dataset.up):
        warn(dataset.root, f"this release has {dataset.up} up, so eval will need --up {asked.up} too")
    asked = asked.filled(up=dataset.up) if dataset.up else asked
    if start:
        bare = read(inherit(asked, start.card, frozenset())).samples if start.card.preprocessing.features else []
        asked = inherit(asked, start.card, _common_features(bare))
    found = read(asked)
    may_need_detail = asked.detail is None and (not asked.task or TASKS[asked.task].per_point)
    if may_need_detail and _starves_a_part(found.samples, found.store):
        found = read(asked.changed(detail=True))
    return _on_one_intensity_scale(found) if "intensity" in asked.features else found


def _fitted(asked: Recipe, dataset: Dataset) -> Recipe:
    has_gltf = any(entry.path.suffix.lower() in (".glb", ".gltf") for entry in dataset.entries)
    points = _PROTOCOL_POINTS if asked.first_rows else _DEFAULT_POINTS
    return asked.filled(up="z", gltf_up=asked.up if asked.up and has_gltf else "y", points=points, detail=False)


def reading_settings(recipe: Recipe) -> Preprocessing:
    """Enough to draw subsets before the task is known."""
    names = "points", "up", "gltf_up", "features", "detail", "keep_strays"
    return Preprocessing.of(**{"points": 1} | {name: value for name in names if (value := getattr(recipe, name))})


def _common_features(samples: Iterable[Sample]) -> frozenset[str]:
    own = [frozenset(sample.features) for sample in samples]
    return frozenset.intersection(*own) if own else frozenset()


def _starves_a_part(samples: list[Sample], store: Store) -> bool:
    """Whether some part usually has few points in the subset, in clouds that have many more than a subset holds."""
    counts: dict[object, list[int]] = {}
    for sample in samples:
        if sample.is_thinned and len(sample.labels) > 1:
            sizes = store.subset(sample)[1].sizes()
            scaled = sizes * sample.subset_size / sizes.sum().clamp_min(1)
            for label, count in zip(sample.labels, scaled.tolist(), strict=True):
                counts.setdefault(label, []).append(count)
    return any(median(own) < _ENOUGH_POINTS for own in counts.values())


def _on_one_intensity_scale(found: Survey) -> Survey:
    """Where a class has two, the files on the rarer one are bad."""
    odd: dict[Sample, Sample] = {}
    for members in by_group(found.samples).values():
        ordered = sorted(members, key=lambda sample: sample.intensity[0])
        for place, (dark, bright) in enumerate(pairwise(ordered), 1):
            if bright.intensity[0] > _OTHER_SCALE * dark.intensity[0]:
                fewer, more = sorted([ordered[:place], ordered[place:]], key=len)
                odd |= dict.fromkeys(fewer, more[len(more) // 2])
    problems = [
        f"{sample.entry.name}: its intensity runs to {sample.intensity[1]:.3g}, but that of {usual.entry.name} "
        f"to {usual.intensity[1]:.3g}; bring them to one scale"
        for sample, usual in odd.items()
    ]
    samples = [sample for sample in found.samples if sample not in odd]
    return found._replace(samples=samples, problems=found.problems + problems)
