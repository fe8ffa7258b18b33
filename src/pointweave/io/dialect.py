"""How a text table separates its cells and spells its numbers and words."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

SEPARATORS = (";", "\t", "|", ",", " ")  # a space stands for any run of blanks
NUMBER = re.compile(r"[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"])
NUMBER_ADVICE = "use one decimal mark throughout, a leading minus, and no units or thousands separators"
COMMENT = re.compile(r"\s*+(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # #DIV/0! is a spreadsheet's error, not a comment
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


class Dialect(NamedTuple):
    separator: str
    decimal: str = "."


def is_comment(line: str) -> bool:
    return COMMENT.match(line) is not None


def may_be_thousands(cell: str) -> bool:
    return _THOUSANDS.fullmatch(cell) is not None


def spoilt_cells(cells: list[str], *, must_be_numbers: bool) -> list[int]:
    """Where a column of numbers has something else. Nothing if it may as well be a column of words."""
    others = {cell: count for cell, count in Counter(cells).items() if not (cell in MISSING or NUMBER.fullmatch(cell))}
    if must_be_numbers:
        is_spoilt = 2 * sum(others.values()) <= len(cells)
    else:  # a word that comes twice is meant
        words = [count for cell, count in others.items() if not _SPREADSHEET_ERROR.fullmatch(cell)]
        is_spoilt = 10 * len(words) <= count_numbers(cells) and max(words, default=1) == 1
    return [row for row, cell in enumerate(cells) if cell in others] if is_spoilt else []


def split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the index of its first line: a quoted cell may span several."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = 0
    try:
        for row in reader:
            yield first, [cell.strip() for cell in row]
            first = reader.line_num
    except csv.Error as error:
        raise ValueError(f"is not a table, or has a quotation mark that is never closed ({error})") from error


def cells_of(line: str, separator: str) -> list[str]:
    return next(split([line], separator))[1]


def count_numbers(cells: Iterable[str]) -> int:
    return sum(NUMBER.fullmatch(cell) is not None for cell in cells)


def separator_of(line: str) -> str | None:
    """The separator that makes `line` a row of three or more numbers with the fewest other cells, if any does."""
    if is_comment(line):
        return None
    leftovers: dict[str, int] = {}
    for separator in SEPARATORS:
        if separator in line or (separator == " " and leftovers):
            cells = list(filter(None, cells_of(line, separator)))
            if (numbers := count_numbers(cells)) >= 3:
                leftovers[separator] = len(cells) - numbers
    return min(leftovers, key=leftovers.__getitem__, default=None)


def sniff(lines: list[str]) -> tuple[Dialect, list[str]]:
    """The dialect and the cells of a typical row. Rows from all through the file vote, so a title cannot mislead."""
    sample = lines[len(lines) // 10 :: len(lines) // 5 + 1]
    votes = [(separator, line) for line in sample if (separator := separator_of(line))]
    votes = votes or [(separator, line) for line in lines[:1000] if (separator := separator_of(line))]
    if not votes:
        raise ValueError(f"holds no points, as no line has three numbers; {NUMBER_ADVICE}")
    rows = [(separator, cells_of(line, separator)) for separator, line in reversed(votes)]
    [(shape, _)] = Counter((separator, len(cells)) for separator, cells in rows).most_common(1)
    alike = [cells for separator, cells in rows if (separator, len(cells)) == shape]
    has_comma = any("," in cell and NUMBER.fullmatch(cell) for cells in alike for cell in cells)
    return Dialect(shape[0], "," if has_comma else "."), max(alike, key=count_numbers)


def escaped(word: str, separator: str) -> str:
    """A word as a cell that no spreadsheet takes for a formula."""
    if _FORMULA.match(word):
        word = f"'{word}"
    if re.search(r'[;|,"\t\r\n]|^[#%/]', word) or (separator == " " and (not word or re.search(r"\s", word))):
        word = '"' + word.replace('"', '""') + '"'
    return word


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
