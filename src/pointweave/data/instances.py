"""A data set of the objects inside its files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pointweave.config import Preprocessing
from pointweave.data.arrays import ArrayEntry
from pointweave.data.dataset import Dataset
from pointweave.data.folders import Entry
from pointweave.data.id_table import IdTable
from pointweave.data.samples import point_labels
from pointweave.data.seal import holds_answers, not_truth
from pointweave.data.vocabulary import spellings
from pointweave.errors import PointweaveError, warn
from pointweave.io import Cloud
from pointweave.io.instances import By, Instance
from pointweave.sampling.rows import labels_of
from pointweave.terminal import counted


@dataclass(frozen=True)
class _BadEntry(Entry):
    """It fails when it is read, as any other bad file does."""

    problem: str

    def read(self, label: str | int | None = None, first_rows: int | None = None) -> Cloud:
        raise PointweaveError(self.problem)


def objects_in(
    dataset: Dataset, by: By, label: str | int | None, classes: str | Path | None, *, for_parts: bool
) -> Dataset:
    """An entry for each object that has a class, or with `for_parts` a labelled point. `classes` is a table of ids."""
    if dataset.holds_objects_by_id:
        return dataset
    table = IdTable(Path(classes), str(by.field), label) if classes else None
    files = [entry for entry in dataset.entries if not (classes and entry.path.resolve() == Path(classes).resolve())]
    if table and len(files) > 1 and not table.names_files:
        raise PointweaveError(f"{classes}: needs a column 'file', as ids may repeat among {len(files):,} files")
    label = None if table and not for_parts else label
    settings = dataset.label_ids.added_to(Preprocessing.of(points=1))

    def commonest_label(one: Instance) -> str | None:
        labels = point_labels(labels_of(one.cloud, settings), len(one.rows))
        if not labels.distinct:
            return None
        commonest = labels.distinct[int(labels.sizes().argmax())]
        return dataset.label_names.get(commonest, str(commonest)) if isinstance(commonest, int) else commonest

    def entries_in(file: Entry) -> Iterator[Entry | None]:
        cloud = file.read(label)
        goes_by_labels = for_parts or not (table or (file.group and label is None))
        if goes_by_labels and holds_answers(cloud):
            raise not_truth(file.name)
        for one in by.split(cloud, file.name):
            group = table.class_of(file.path, one.id) if table else file.group
            if for_parts:
                is_known = commonest_label(one) is not None
            else:
                group = commonest_label(one) if goes_by_labels else group
                is_known = group is not None
            own = one.cloud if for_parts else replace(one.cloud, labels=None, label_field=None)
            yield ArrayEntry(Path(file.name), file.split, group, one.id, own) if is_known else None

    found: list[Entry | None] = []
    for file in files:
        try:
            found += list(entries_in(file))
        except PointweaveError as error:
            found.append(_BadEntry(file.path, file.split, file.group, str(error)))
    if not (entries := [entry for entry in found if entry]):
        raise PointweaveError(
            f"{dataset.root}: none of its {counted(len(found), 'object')} has a label; "
            "--label names the field that has them, and --classes a table of ids"
        )
    if unknown := len(found) - len(entries):
        warn(dataset.root, f"left out {counted(unknown, 'object')} with no label")
    return replace(dataset, entries=_with_one_spelling(entries), is_numbered=True, holds_objects_by_id=True)


def _with_one_spelling(entries: list[Entry]) -> list[Entry]:
    spelling = spellings([[entry.group] for entry in entries if entry.group])
    return [replace(entry, group=entry.group and str(spelling[entry.group])) for entry in entries]
