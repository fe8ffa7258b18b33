"""What a data folder can teach: its classes, or its parts and which categories have them."""

from collections import Counter, defaultdict

from pointweave.config import Vocabulary
from pointweave.config.terms import MAX_CLASSES, Label
from pointweave.data.dataset import Dataset
from pointweave.data.samples import Sample
from pointweave.errors import PointweaveError


def _check_count(count: int, what: str) -> None:
    if count > MAX_CLASSES:
        raise PointweaveError(f"the data has {count:,} {what}, and the limit is {MAX_CLASSES:,}")


def class_vocabulary(samples: list[Sample], dataset: Dataset) -> Vocabulary:
    classes = sorted({sample.entry.group for sample in samples if sample.entry.group})
    if dataset.is_numbered and all(name.isdecimal() for name in classes):
        classes.sort(key=int)
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class folders and no labels on its points"
        raise PointweaveError(f"the data has {found}: put the files of each of two or more classes in a sub-folder")
    _check_count(len(classes), "classes")
    return Vocabulary(labels=tuple(classes), names=tuple(classes))


def part_vocabulary(samples: list[Sample], dataset: Dataset) -> Vocabulary:
    if bare := [sample.entry.name for sample in samples if not sample.labels]:
        raise PointweaveError(f"{bare[0]}: has no labelled points; --label names the field that has them")
    check_one_kind({sample.entry.name: sample.labels for sample in samples})
    spelling = spellings([sample.labels for sample in samples])
    groups = {sample.entry.group for sample in samples}
    parts: dict[str, set[Label]] = defaultdict(set)
    parts |= {group: set(own) for group, own in dataset.parts.items() if group in groups}
    for sample in samples:
        parts[str(sample.entry.group)].update(spelling[label] for label in sample.labels)
    labels = sorted({label for own in parts.values() for label in own})
    if len(labels) < 2:
        raise PointweaveError(f"all points in the data have one label, {labels[0]!r}: segmentation needs two or more")
    _check_count(len(labels), "different labels")
    numbers = {label: number for number, label in enumerate(labels)}
    # A single category tells the network nothing, and predicting should not have to ask for it.
    categories = {group: tuple(sorted(map(numbers.__getitem__, own))) for group, own in parts.items() if len(parts) > 1}
    return Vocabulary(labels=tuple(labels), names=unique_names(labels, dataset.label_ids.names), categories=categories)


def check_one_kind(by_file: dict[str, list[Label]]) -> None:
    examples = {type(labels[0]): name for name, labels in by_file.items() if labels}
    if len(examples) > 1:
        raise PointweaveError(f"{examples[str]}: has words for labels, but {examples[int]} has numbers")


def fold(label: Label) -> Label:
    return label.casefold() if isinstance(label, str) else label


def spellings(by_file: list[list[Label]]) -> dict[Label, Label]:
    """Words that differ only in letter case take the commonest spelling, unless some file tells them apart."""
    uses = Counter(label for labels in by_file for label in labels)
    commonest = {fold(label): label for label, _ in reversed(uses.most_common())}
    apart = {word for labels in by_file for word, count in Counter(map(fold, labels)).items() if count > 1}
    return {label: label if fold(label) in apart else commonest[fold(label)] for label in uses}


def unique_names(labels: list[Label], names: dict[int, str]) -> tuple[str, ...]:
    shown = [names.get(label, str(label)) if isinstance(label, int) else label for label in labels]
    uses = Counter(shown)
    return tuple(f"{name} ({label})" if uses[name] > 1 else name for name, label in zip(shown, labels, strict=True))
