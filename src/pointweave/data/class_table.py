"""Classes that come from a table of a flat folder's file names."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from pointweave.data.folders import Entry
from pointweave.data.layout import split_of
from pointweave.data.spreadsheets import CLASS_TITLES, LARGEST_TABLE, cell_at, column_called, file_key, readings_of
from pointweave.errors import naming
from pointweave.io import cloud_name, dialect, names
from pointweave.io.roles import tidied
from pointweave.terminal import listing

_SUFFIXES = ".csv", ".tsv", ".txt"
_SPLIT_TITLES = "split", "set", "subset"


def with_classes_from_table(root: Path, entries: list[Entry]) -> list[Entry]:
    """As they are, if they lie in class folders or there is no such table."""
    if any(entry.group for entry in entries):
        return entries
    clouds = {entry.path for entry in entries}
    for path in sorted(root.iterdir()):
        could_be_cloud = path in clouds and names.key(path.stem) not in CLASS_TITLES
        if path.suffix.lower() in _SUFFIXES and not could_be_cloud and not path.name.startswith((".", "~$")):
            with naming(path):
                if path.is_file() and path.stat().st_size < LARGEST_TABLE:
                    listed = [entry for entry in entries if entry.path != path]
                    if labelled := _labelled(listed, path):
                        return labelled
    return entries


def _labelled(entries: list[Entry], table: Path) -> list[Entry]:
    """Nothing, if the table is about something else."""
    by_name = _by_name(entries, table.parent)
    try:
        readings = readings_of(table)
    except ValueError:
        return []
    # The separator and the column that name the most files.
    hits = Counter(
        (number, column)
        for number, rows in enumerate(readings)
        for cells in rows
        if len(cells) > 1
        for column, cell in enumerate(cells)
        if file_key(cell) in by_name
    )
    if not hits:
        return []
    [((number, name_column), _)] = hits.most_common(1)
    rows = readings[number]
    named = [cells for cells in rows if len(cells) > name_column and file_key(cells[name_column]) in by_name]
    header = next((cells for cells in reversed(rows[: rows.index(named[0])]) if sum(map(bool, cells)) > 1), [])
    if (label_column := _label_column(header, named[0], name_column, table)) is None:
        return []
    split_column = column_called(header, _SPLIT_TITLES)
    found: dict[Path, Entry] = {}
    for cells in named:
        entry = by_name[file_key(cells[name_column])]
        label = tidied(dialect.unescaped(cell_at(cells, label_column)))
        if label and found.setdefault(entry.path, replace(entry, group=label)).group != label:
            raise ValueError(f"gives {entry.path.name} two labels")
        if label and split_column is not None:
            if not (split := split_of(cell_at(cells, split_column))):
                raise ValueError(
                    f"puts {entry.path.name} in the split {cell_at(cells, split_column)!r}, not train, val or test"
                )
            found[entry.path] = replace(found[entry.path], split=split)
    if lacking := [entry.path.name for entry in entries if entry.path not in found]:
        raise ValueError(f"has no label for {listing(lacking)}; add one, or move the file out of the folder")
    spelling = {str(entry.group).casefold(): entry.group for entry in reversed(found.values())}
    return [replace(own := found[entry.path], group=spelling[str(own.group).casefold()]) for entry in entries]


def _by_name(entries: list[Entry], root: Path) -> dict[str, Entry]:
    """By path, by name and by stem, where only one file has it."""
    owners = defaultdict(list)
    for entry in entries:
        path = cloud_name(entry.path).relative_to(root)
        for name in {file_key(path.as_posix()), file_key(path.name), file_key(path.stem)}:
            owners[name].append(entry)
    return {name: own[0] for name, own in owners.items() if len(own) == 1}


def _label_column(header: list[str], row: list[str], name_column: int, table: Path) -> int | None:
    """The one with a fitting title, or else the only other one in a file with a fitting name."""
    if (titled := column_called(header, CLASS_TITLES)) is not None or names.key(table.stem) not in CLASS_TITLES:
        return titled
    taken = name_column, column_called(header, _SPLIT_TITLES)
    if len(others := [column for column, cell in enumerate(row) if cell and column not in taken]) != 1:
        raise ValueError("does not say which column has the classes; give that one the heading 'label'")
    return others[0]
