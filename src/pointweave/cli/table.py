"""`predict --table`: the answers as a spreadsheet."""

import re
from pathlib import Path
from typing import Any

from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path
from pointweave.io.dialect import escaped

_COLUMNS = "file id label confidence unfamiliar points x y z size_x size_y size_z output error".split()  # noqa: SIM905
_OUR_HEADER = re.compile(f"file(,({'|'.join(_COLUMNS)}))*\\s*")


class AnswerTable:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path = path
        self.rows: list[dict[str, Any]] = []
        if path.suffix.lower() != ".csv":
            raise PointweaveError(f"{path}: --table needs a name that ends in .csv")
        with blaming(path):
            if path.exists():
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    if not _OUR_HEADER.fullmatch(file.readline(1000)):
                        raise PointweaveError(f"{path}: exists, and is no table of predict's; choose another name")
                if not overwrite:
                    raise PointweaveError(f"{path}: exists; give --overwrite to replace it")
            path.parent.mkdir(parents=True, exist_ok=True)

    def write(self) -> None:
        columns = [name for name in _COLUMNS if any(name in row for row in self.rows)]
        lines = [columns, *([_cell(row.get(name)) for name in columns] for row in self.rows)]
        text = "".join(",".join(cells) + "\n" for cells in lines)
        with blaming(self._path), atomic_path(self._path) as temporary:
            # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
            temporary.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", "backslashreplace")


def _cell(value: str | float | None) -> str:
    match value:
        case None:
            return ""
        case str():
            return escaped(value, ",")
        case float():
            return f"{value:.12g}"
    return str(value).lower()  # As JSON spells true and false.
