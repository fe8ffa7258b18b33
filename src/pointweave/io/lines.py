"""Text as lines, and lines as numbers."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointweave.errors import naming, warn
from pointweave.io.limits import check_complete
from pointweave.io.table import Columns, Lists, fields_of, fits

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Before 2015, Microsoft's C library printed 1.#QNAN, 1.#IND and 1.#INF, and rounded even those to 1.#QO or 1.#J.
_OLD_WINDOWS = r"#(?:(INF|IO|J)|QNAN|SNAN|IND|QNB|QO|R)\d*(?:e\+0+)?\b"


def decode(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # A sample of one byte turns off the library's test for natural language, which makes it garble UTF-8 tables.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=10, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    if (text := match.best()) is None:
        raise ValueError("is not readable text; save it as UTF-8")
    return str(text)


def with_plain_nan(text: str) -> str:
    """Respell what programs on Windows print for NaN and infinity."""
    if "#" in text and re.search(_OLD_WINDOWS, text):
        text = re.sub(rf"\b1\.{_OLD_WINDOWS}", lambda found: "inf" if found[1] else "nan", text)
    if "(" in text:
        text = re.sub(r"\((?<=nan\()(?:ind|snan)\)", "", text, flags=re.IGNORECASE)
    return text


def content_lines(text: str) -> list[str]:
    """The lines that hold something, without their # comments."""
    lines = with_plain_nan(text).splitlines()
    if "#" in text:
        lines = [line.partition("#")[0] for line in lines]
    return list(filter(str.strip, lines))


def parse_rows(lines: Sequence[str], what: str, dtype: Any = np.float64, **options: Any) -> np.ndarray:
    """Whitespace-separated lines of equal length: one row of numbers, or one record, for each."""
    try:
        return np.loadtxt(lines, dtype, comments=None, ndmin=1 if np.dtype(dtype).names else 2, **options)
    except ValueError as error:
        raise ValueError(f"has damaged {what}: {str(error).partition(';')[0]}") from error


def parse_lists(lines: Sequence[str], what: str, dtype: Any = np.float64) -> Lists:
    """Whitespace-separated lines of any length."""
    try:
        return Lists.from_rows(parse_rows(lines, what, dtype))
    except ValueError:
        return Lists(np.array([len(line.split()) for line in lines]), parse_rows([" ".join(lines)], what, dtype)[0])


def parse_records(lines: Sequence[str], declared: np.dtype, count: int, what: str) -> Columns:
    """The first `count` lines as columns of the types that a header declares."""
    check_complete(count, len(lines), what)
    wide = np.dtype([(name, np.float64, declared[name].shape) for name in declared.names or ()])
    records = parse_rows(lines[:count], what, wide) if count else np.empty(0, wide)
    return {name: as_declared(values, declared[name].base) for name, values in fields_of(records).items()}


def as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Parsed numbers in their declared type, unless it is too small: tools print survey coordinates as "float"."""
    if dtype.kind != "f":
        return values.astype(dtype) if fits(values, dtype) else values
    finite = values[np.isfinite(values)]
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.ptp(finite) if finite.size else 0
        harmless = np.all(np.abs(finite.astype(dtype) - finite) <= min(1e-5 * (spread or 1), 1e-4))
    return values.astype(dtype) if harmless else values


def report_surplus(path: Path, surplus: Sequence[str] | bytes) -> None:
    """Say so if data follows all that the header declares. Padding does not count."""
    if surplus.strip(b"\0 \t\r\n") if isinstance(surplus, bytes) else surplus:
        warn(path, "skipped the data that follows all that its header declares")


def read_json(path: Path) -> Any:
    with naming(path):
        try:
            return json.loads(decode(path.read_bytes()))
        except json.JSONDecodeError as error:
            raise ValueError(f"is not valid JSON: {error}") from error
