"""Tables of classes as people save them, with any separator and any headings."""

from collections.abc import Iterable
from pathlib import Path

from pointweave.io import dialect, names
from pointweave.io.lines import decode
from pointweave.io.roles import tidied

CLASS_TITLES = "label", "labels", "class", "classes", "classname", "category", "species", "type", "target"
LARGEST_TABLE = 2**26  # Bytes: a million files' worth.


def readings_of(table: Path) -> list[list[list[str]]]:
    """Its rows under each separator."""
    lines = decode(table.read_bytes()).splitlines(keepends=True)
    return [[cells for _, cells in dialect.split(lines, separator)] for separator in dialect.SEPARATORS]


def file_key(name: str) -> str:
    return tidied(name).replace("\\", "/").removeprefix("./").casefold()


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def column_called(header: list[str], titles: Iterable[str]) -> int | None:
    keys = list(map(names.key, header))
    return next((keys.index(title) for title in titles if title in keys), None)
