"""A report's list of files, as `templates/files.js` takes it."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from pointweave.report.records import FileRow
from pointweave.report.text import shortened

_MOST_CHARACTERS = 1000
_KINDS = {str: "text", bool: "flag"}


def _cell(value: str | float | bool | None) -> str | float | bool | None:
    if isinstance(value, str):
        return shortened(value, _MOST_CHARACTERS)
    if value is None or isinstance(value, bool):
        return value
    return round(float(value), 4) if value == value else None  # JSON has no NaN.


def file_table(files: Sequence[FileRow]) -> dict[str, Any]:
    """Files that failed come first, where they are seen."""
    files = sorted(files, key=lambda row: row.problem is None)
    columns = []
    for column in fields(FileRow):
        cells = [] if column.name == "pairs" else [_cell(getattr(row, column.name)) for row in files]
        if (example := next((cell for cell in cells if cell is not None), None)) is not None:
            heading = column.metadata.get("heading", column.name.replace("_", " ").capitalize())
            kind = _KINDS.get(type(example), "share")
            columns.append({"name": column.name, "heading": heading, "kind": kind, "cells": cells})
    pairs = [{f"{truth} {answer}": int(size) for (truth, answer), size in row.pairs.items()} for row in files]
    return {"columns": columns, "pairs": pairs}
