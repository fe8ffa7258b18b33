"""The report on a data folder. It is read and planned by the code that `train` runs, which fills its cache too."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from pointweave.config import Recipe
from pointweave.config.terms import TaskName
from pointweave.data.dataset import open_dataset
from pointweave.data.fingerprints import Register
from pointweave.data.samples import Sample, Store, by_group
from pointweave.data.splits import fingerprints_of
from pointweave.errors import PointweaveError
from pointweave.inspection.findings import Findings, cases, check_spelling, noting_warnings, problem
from pointweave.inspection.scenes import inspect_scenes
from pointweave.inspection.sizes import differing_in_size
from pointweave.tasks import ObjectTask
from pointweave.terminal import counted, track
from pointweave.training.objects.dividing import divide
from pointweave.training.objects.survey import Survey, reading_settings
from pointweave.training.planning import is_for_scenes

_IMBALANCE = 5  # The largest class over the smallest.
_SMALL_PART = 0.01  # Of the points of the clouds that have it.


def inspect_folder(root: Path, label: str | None, asked: TaskName | None, progress: bool) -> Findings:
    problems: list[Findings] = []
    with noting_warnings(problems):
        dataset = open_dataset(root, progress=progress)
    recipe = Recipe.of(label=label, task=asked, up=dataset.up or "z")
    try:
        if is_for_scenes(recipe, dataset, None):
            return inspect_scenes(root, dataset, label, problems, progress)
    except PointweaveError as error:
        problems.append(problem("cannot_train", f"train would stop: {error}"))
    entries = dataset.entries
    files = dict.fromkeys(entry.path for entry in dataset.entries)
    with Store(dataset, dataset.label_ids.added_to(reading_settings(recipe)), label) as store:
        with noting_warnings(problems):
            samples, unreadable = store.load(track(entries, "Reading", progress))
        problems += cases("unreadable", "Some files cannot be read. Mend them, or give --skip-bad.", unreadable)
        learnt = [sample for sample in samples if sample.entry.split != "test"]  # As in train, test decides nothing.
        task = None
        parts = {}
        try:
            if all(sample.entry.split == "val" for sample in learnt):
                raise PointweaveError("there are no training files that can be read")
            given = [dataset.relative_name(sample.entry) for sample in learnt if sample.entry.split == "val"]
            task = divide(Survey(recipe, dataset, store, learnt, []), held_out=given)[0]
        except PointweaveError as error:
            problems.append(problem("cannot_train", f"train would stop: {error}"))
        if task:
            problems += check_spelling(task.vocabulary.names) + _check_test_split(samples, task, store)
        if task and task.per_point:
            parts = _count_parts(learnt, task, store)
            problems += _check_parts(parts)
        else:
            problems += _check_sizes(learnt, store)
    return {
        "kind": "folder",
        "path": str(root),
        "task": task and task.name,
        "benchmark": dataset.benchmark,
        "up": dataset.up,
        "files": len(files),
        "meshes": sum(sample.is_mesh for sample in samples),
        "formats": Counter(path.suffix.lower() for path in files),
        **_summary(samples),
        "features": Counter(name for sample in samples for name in sample.features),
        "fields": Counter(name for sample in samples for name in sample.fields),
        "label_fields": Counter(sample.label_field for sample in samples if sample.label_field),
        "classes": {group: _summary(members) for group, members in _by_group(samples).items()},
        "parts": parts,
        "problems": problems + _check_balance(learnt) + _check_copies(samples),
    }


def _by_group(samples: list[Sample]) -> dict[str, list[Sample]]:
    return dict(sorted((group, members) for group, members in by_group(samples).items() if group))


def _summary(samples: list[Sample]) -> Findings:
    def span(values: list[float]) -> Findings | None:
        return {"min": min(values), "median": median(values), "max": max(values)} if values else None

    splits = Counter(sample.entry.split for sample in samples)
    return {
        "clouds": len(samples),
        "splits": {split: splits[split] for split in ("train", "val", "test") if split in splits},
        "points": span([sample.count for sample in samples]),
        "radius": span([sample.radius for sample in samples]),
    }


def _count_parts(samples: list[Sample], task: ObjectTask, store: Store) -> Findings:
    """For each part, the clouds that have it, and its mean share of the points that a network is shown of them."""
    clouds, shares = Counter[int | None](), Counter[int | None]()
    for sample in samples:
        labels = store.subset(sample)[1]
        numbers = list(map(task.number, sample.labels))
        clouds.update(numbers)
        shares.update(dict(zip(numbers, (labels.sizes() / len(labels.codes)).tolist(), strict=True)))
    return {
        name: {"label": label, "clouds": clouds[number], "share": shares[number] / (clouds[number] or 1)}
        for number, (label, name) in enumerate(zip(task.vocabulary.labels, task.vocabulary.names, strict=True))
    }


def _check_parts(parts: Findings) -> list[Findings]:
    return cases(
        "small_parts",
        "Some parts have few points, and may be missed. Raise --points, or merge them with another in labels.json.",
        (
            f"{name}: {part['share']:.2%} of the points"
            for name, part in parts.items()
            if part["clouds"] and part["share"] < _SMALL_PART
        ),
    )


def _check_balance(samples: list[Sample]) -> list[Findings]:
    counts = Counter(sample.entry.group for sample in samples).most_common()
    if not counts:
        return []
    largest, most = counts[0]
    return cases(
        "imbalance",
        f"The classes are imbalanced: {largest!r} has {most:,} clouds to learn from, and some have far fewer. "
        "Add to those, and go by the scores of each class, not by accuracy.",
        (f"{name}: {counted(count, 'cloud')}" for name, count in reversed(counts) if count * _IMBALANCE <= most),
    )


def _check_sizes(samples: list[Sample], store: Store) -> list[Findings]:
    pairs = differing_in_size(samples, store)
    return cases(
        "size",
        "Some classes differ mainly in size, which a model ignores by default. "
        "If all files are in one unit, train with --keep-scale.",
        (f"{large} is {ratio:.1f} times the size of {small}" for large, small, ratio in pairs),
    )


def _check_test_split(samples: list[Sample], task: ObjectTask, store: Store) -> list[Findings]:
    def refusals() -> Iterator[str]:
        for sample in samples:
            if sample.entry.split == "test":
                try:
                    task.target(sample.entry.group, store.subset(sample)[1], sample.entry.name)
                    task.choose_category(None, sample.entry.group, sample.entry.name)
                except PointweaveError as error:
                    yield str(error)

    return cases("cannot_score", "eval would refuse some test files. Mend them, or give it --skip-bad.", refusals())


def _check_copies(samples: list[Sample]) -> list[Findings]:
    prints = fingerprints_of(samples, "up")
    register = Register(prints, sized=False)
    leaked, conflicting, repeated = [], [], []
    for place, (sample, found) in enumerate(zip(samples, prints, strict=True)):
        copies = sorted(register.find(found).tolist())
        if len(copies) < 2 or copies[0] != place:
            continue
        entries = [samples[copy].entry for copy in copies]
        listing = " = ".join(entry.name for entry in entries)
        in_splits = any(entry.split != sample.entry.split for entry in entries)
        in_groups = any(entry.group != sample.entry.group for entry in entries)
        if in_splits:
            leaked.append(listing)
        if in_groups:
            conflicting.append(listing)
        if not in_splits and not in_groups:
            repeated.append(listing)
    return [
        *cases(
            "leak",
            "The same cloud is in two splits. No score counts a cloud that was trained on; remove one of each.",
            leaked,
        ),
        *cases(
            "conflict",
            "The same cloud, at some scale, is in two classes. Keep it in one, or give --keep-scale if size decides.",
            conflicting,
        ),
        *cases("duplicates", "The same cloud is there more than once, and counts each time. Keep one.", repeated),
    ]
