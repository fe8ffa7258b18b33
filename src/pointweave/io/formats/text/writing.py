"""From a table to lines of text."""

from pathlib import Path

import numpy as np

from pointweave.io import names
from pointweave.io.dialect import (
    Dialect,
    escaped,
)
from pointweave.io.formats.text.reading import Header
from pointweave.io.table import Table, flattened, narrowed

_ROWS_AT_ONCE = 100_000


def write(path: Path, table: Table) -> None:
    dialect = _output_dialect(path.suffix.lower(), table.header)
    separator = dialect.separator
    columns = flattened(table.columns)
    titles = names.without_blanks(columns) if separator == " " else columns
    header = separator.join(escaped(title, separator) for title in titles)
    arrays = [_as_printed(values) for values in columns.values()]
    if path.suffix.lower() == ".pts" and table.header and table.header.has_count:
        header = f"{len(arrays[0])}\n//{header}"  # the only kind of comment that CloudCompare passes over there
    elif separator == " ":
        header = f"# {header}"  # programs that read blank-separated points expect no header, but pass over a comment
    # Without the byte-order mark, Excel garbles whatever is not ASCII.
    is_ascii = header.isascii() and all(
        values.view(np.uint32).max() < 128 for values in arrays if values.dtype.kind == "U"
    )
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
        file.write(header + "\n")
        for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
            cells = [_cells(values[start : start + _ROWS_AT_ONCE], dialect) for values in arrays]
            file.write("\n".join(map(separator.join, zip(*cells, strict=True))) + "\n")


def _output_dialect(suffix: str, source: Header | None) -> Dialect:
    """That of the table that was read, so that the user's spreadsheet opens both alike, or else the usual one."""
    if source and source.suffix == suffix and source.dialect.separator != source.dialect.decimal:
        return source.dialect
    return Dialect({".csv": ",", ".tsv": "\t"}.get(suffix, " "))


def _as_printed(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "U":
        return np.ascontiguousarray(values)
    return values if values.dtype.kind in "iu" else narrowed(values, np.int64)


def _cells(values: np.ndarray, dialect: Dialect) -> list[str]:
    if values.dtype.kind == "U":
        words = values.tolist()
        cells = {word: escaped(word, dialect.separator) for word in set(words)}
        return [cells[word] for word in words]
    from pydantic_core import to_json

    # The shortest digits that read back exactly, as `repr` gives them, but several times as fast.
    text = to_json(values.tolist(), inf_nan_mode="constants").decode()[1:-1]
    return text.replace(",", " ").replace(".", dialect.decimal).split(" ")
