"""Classes that come from a table: of a flat folder's file names, or of the ids of objects inside files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pointweave.data.folders import Entry, split_of
from pointweave.errors import naming
from pointweave.io import cloud_name, dialect, names
from pointweave.io.lines import decode
from pointweave.io.roles import tidied
from pointweave.terminal import listing

_SUFFIXES = ".csv", ".tsv", ".txt"
_TITLES = "label", "labels", "class", "classes", "classname", "category", "species", "type", "target"
_SPLIT_TITLES = "split", "set", "subset"
_FILE_TITLES = "file", "filename", "path", "tile"
_MOST_TITLE_ROWS = 100
_LARGEST = 2**26  # Bytes: a million files' worth.


def with_classes_from_table(root: Path, entries: list[Entry]) -> list[Entry]:
    """As they are, if they lie in class folders or there is no such table."""
    if any(entry.group for entry in entries):
        return entries
    clouds = {entry.path for entry in entries}
    for path in sorted(root.iterdir()):
        could_be_cloud = path in clouds and names.key(path.stem) not in _TITLES
        if path.suffix.lower() in _SUFFIXES and not could_be_cloud and not path.name.startswith((".", "~$")):
            with naming(path):
                if path.is_file() and path.stat().st_size < _LARGEST:
                    listed = [entry for entry in entries if entry.path != path]
                    if labelled := _labelled(listed, path):
                        return labelled
    return entries


def _labelled(entries: list[Entry], table: Path) -> list[Entry]:
    """Nothing, if the table is about something else."""
    by_name = _by_name(entries, table.parent)
    try:
        readings = _readings_of(table)
    except ValueError:
        return []
    # The separator and the column that name the most files.
    hits = Counter(
        (number, column)
        for number, rows in enumerate(readings)
        for cells in rows
        if len(cells) > 1
        for column, cell in enumerate(cells)
        if _key(cell) in by_name
    )
    if not hits:
        return []
    [((number, name_column), _)] = hits.most_common(1)
    rows = readings[number]
    named = [cells for cells in rows if len(cells) > name_column and _key(cells[name_column]) in by_name]
    header = next((cells for cells in reversed(rows[: rows.index(named[0])]) if sum(map(bool, cells)) > 1), [])
    if (label_column := _label_column(header, named[0], name_column, table)) is None:
        return []
    split_column = _column_called(header, _SPLIT_TITLES)
    found: dict[Path, Entry] = {}
    for cells in named:
        entry = by_name[_key(cells[name_column])]
        label = tidied(dialect.unescaped(_cell(cells, label_column)))
        if label and found.setdefault(entry.path, replace(entry, group=label)).group != label:
            raise ValueError(f"gives {entry.path.name} two labels")
        if label and split_column is not None:
            if not (split := split_of(_cell(cells, split_column))):
                raise ValueError(
                    f"puts {entry.path.name} in the split {_cell(cells, split_column)!r}, not train, val or test"
                )
            found[entry.path] = replace(found[entry.path], split=split)
    if lacking := [entry.path.name for entry in entries if entry.path not in found]:
        raise ValueError(f"has no label for {listing(lacking)}; add one, or move the file out of the folder")
    spelling = {str(entry.group).casefold(): entry.group for entry in reversed(found.values())}
    return [replace(own := found[entry.path], group=spelling[str(own.group).casefold()]) for entry in entries]


class IdTable:
    """It has a column of ids, one of classes, and for data of several files one that names the file."""

    def __init__(self, path: Path, by: str, label: str | int | None) -> None:
        id_titles = names.key(by), "id"
        with naming(path):
            if path.stat().st_size >= _LARGEST:
                raise ValueError(f"is over {_LARGEST >> 20} MiB, too large for a table of classes")
            headers = [
                (rows, place, column)
                for rows in _readings_of(path)
                for place, cells in enumerate(rows[:_MOST_TITLE_ROWS])
                if sum(map(bool, cells)) > 1 and (column := _column_called(cells, id_titles)) is not None
            ]
            if not headers:
                raise ValueError(f"needs a column headed '{by}' or 'id', and one for the classes")
            # A title may pass for a header, but the real one has most rows of its length below it.
            rows, place, id_column = max(headers, key=lambda found: _rows_alike(*found[:2]))
            header = rows[place]
            file_column = _column_called(header, _FILE_TITLES)
            label_column = _column_called(header, [names.key(str(label))] if label else _TITLES)
            if label_column is None:
                others = [n for n, title in enumerate(header) if title and n not in (id_column, file_column)]
                if len(others) != 1:
                    raise ValueError("does not say which column has the classes; name it with --label")
                [label_column] = others
            self.names_files = file_column is not None
            self._classes: dict[tuple[str, str], str] = {}
            for cells in rows[place + 1 :]:
                id_, name = (tidied(dialect.unescaped(_cell(cells, n))) for n in (id_column, label_column))
                file = "" if file_column is None else Path(_key(_cell(cells, file_column))).name
                if id_ and name not in dialect.MISSING:
                    known = self._classes.setdefault((file, _id_key(id_)), name)
                    if known.casefold() != name.casefold():
                        raise ValueError(f"gives the id {id_} two classes")

    def class_of(self, file: Path, id_: int | str) -> str | None:
        spellings = [file.name, file.stem] if self.names_files else [""]
        return next(filter(None, (self._classes.get((_key(name), _id_key(str(id_)))) for name in spellings)), None)


def _readings_of(table: Path) -> list[list[list[str]]]:
    """Its rows under each separator."""
    lines = decode(table.read_bytes()).splitlines(keepends=True)
    return [[cells for _, cells in dialect.split(lines, separator)] for separator in dialect.SEPARATORS]


def _rows_alike(rows: list[list[str]], place: int) -> int:
    return sum(len(cells) == len(rows[place]) for cells in rows[place + 1 :])


def _id_key(id_: str) -> str:
    """Spreadsheets and data frames write 7 as 007 or 7.0 too."""
    number = re.fullmatch(r"(-?\d{1,18})([.,]0*)?", id_)
    return str(int(number[1])) if number else id_.casefold()


def _key(name: str) -> str:
    return tidied(name).replace("\\", "/").removeprefix("./").casefold()


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _by_name(entries: list[Entry], root: Path) -> dict[str, Entry]:
    """By path, by name and by stem, where only one file has it."""
    owners = defaultdict(list)
    for entry in entries:
        path = cloud_name(entry.path).relative_to(root)
        for name in {_key(path.as_posix()), _key(path.name), _key(path.stem)}:
            owners[name].append(entry)
    return {name: own[0] for name, own in owners.items() if len(own) == 1}


def _column_called(header: list[str], titles: Iterable[str]) -> int | None:
    keys = list(map(names.key, header))
    return next((keys.index(title) for title in titles if title in keys), None)


def _label_column(header: list[str], row: list[str], name_column: int, table: Path) -> int | None:
    """The one with a fitting title, or else the only other one in a file with a fitting name."""
    if (titled := _column_called(header, _TITLES)) is not None or names.key(table.stem) not in _TITLES:
        return titled
    taken = name_column, _column_called(header, _SPLIT_TITLES)
    if len(others := [column for column, cell in enumerate(row) if cell and column not in taken]) != 1:
        raise ValueError("does not say which column has the classes; give that one the heading 'label'")
    return others[0]
