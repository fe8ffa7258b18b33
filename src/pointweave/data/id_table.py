"""Classes that come from a table of the ids of objects inside files."""

import re
from pathlib import Path

from pointweave.data.spreadsheets import CLASS_TITLES, LARGEST_TABLE, cell_at, column_called, file_key, readings_of
from pointweave.errors import naming
from pointweave.io import dialect, names
from pointweave.io.roles import tidied

_FILE_TITLES = "file", "filename", "path", "tile"
_MOST_TITLE_ROWS = 100


class IdTable:
    """It has a column of ids, one of classes, and for data of several files one that names the file."""

    def __init__(self, path: Path, by: str, label: str | int | None) -> None:
        id_titles = names.key(by), "id"
        with naming(path):
            if path.stat().st_size >= LARGEST_TABLE:
                raise ValueError(f"is over {LARGEST_TABLE >> 20} MiB, too large for a table of classes")
            headers = [
                (rows, place, column)
                for rows in readings_of(path)
                for place, cells in enumerate(rows[:_MOST_TITLE_ROWS])
                if sum(map(bool, cells)) > 1 and (column := column_called(cells, id_titles)) is not None
            ]
            if not headers:
                raise ValueError(f"needs a column headed '{by}' or 'id', and one for the classes")
            # A title may pass for a header, but the real one has most rows of its length below it.
            rows, place, id_column = max(headers, key=lambda found: _rows_alike(*found[:2]))
            header = rows[place]
            file_column = column_called(header, _FILE_TITLES)
            label_column = column_called(header, [names.key(str(label))] if label else CLASS_TITLES)
            if label_column is None:
                others = [n for n, title in enumerate(header) if title and n not in (id_column, file_column)]
                if len(others) != 1:
                    raise ValueError("does not say which column has the classes; name it with --label")
                [label_column] = others
            self.names_files = file_column is not None
            self._classes: dict[tuple[str, str], str] = {}
            for cells in rows[place + 1 :]:
                id_, name = (tidied(dialect.unescaped(cell_at(cells, n))) for n in (id_column, label_column))
                file = "" if file_column is None else Path(file_key(cell_at(cells, file_column))).name
                if id_ and name not in dialect.MISSING:
                    known = self._classes.setdefault((file, _id_key(id_)), name)
                    if known.casefold() != name.casefold():
                        raise ValueError(f"gives the id {id_} two classes")

    def class_of(self, file: Path, id_: int | str) -> str | None:
        spellings = [file.name, file.stem] if self.names_files else [""]
        return next(filter(None, (self._classes.get((file_key(name), _id_key(str(id_)))) for name in spellings)), None)


def _rows_alike(rows: list[list[str]], place: int) -> int:
    return sum(len(cells) == len(rows[place]) for cells in rows[place + 1 :])


def _id_key(id_: str) -> str:
    """Spreadsheets and data frames write 7 as 007 or 7.0 too."""
    number = re.fullmatch(r"(-?\d{1,18})([.,]0*)?", id_)
    return str(int(number[1])) if number else id_.casefold()
