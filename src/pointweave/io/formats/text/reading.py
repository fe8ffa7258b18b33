"""From lines of text to a table."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.errors import warn
from pointweave.io import names, roles
from pointweave.io.dialect import (
    COMMENT,
    MISSING,
    NUMBER,
    NUMBER_ADVICE,
    SEPARATORS,
    Dialect,
    cells_of,
    count_numbers,
    is_comment,
    may_be_thousands,
    separator_of,
    sniff,
    split,
    spoilt_cells,
    unescaped,
)
from pointweave.io.limits import check_complete, check_count
from pointweave.io.lines import decode, with_plain_nan
from pointweave.io.table import Columns, Table, fields_of

_PTS_COLUMNS = {4: [*names.XYZ, "intensity"], 7: [*names.XYZ, "intensity", *names.COLOUR]}
_FILLER = ' \t\r\n,;|"\0\x1a'  # all that an empty row of a spreadsheet is made of
_NO_ROW = re.compile(rf"{COMMENT.pattern}|[{_FILLER}]*+$|\d++\s*+$")  # a comment, an empty row or a count of points
_CODE = re.compile(r"0\d+|\d{16,}")  # digits that would not survive as a float
_SUMMARY = re.compile(r"\W*((grand )?totals?|sum|mean|average)\W*?[\s,;|]", re.IGNORECASE)
_HAS_VALUE = re.compile(r"\d|\b(nan?|inf)\b", re.IGNORECASE)
_LONGEST_WORD = 256  # NumPy pads every word of a column to the longest


class Header(NamedTuple):
    suffix: str
    dialect: Dialect
    has_count: bool


def read(path: Path) -> Table:
    reader = _Reader(path, _lines_of(path))
    columns = reader.read_at_once() or reader.read_line_by_line()
    reader.check(columns)
    if path.suffix.lower() == ".pts":
        columns = _as_pts(columns)
    return Table(columns, header=Header(path.suffix.lower(), reader.dialect, bool(reader.declared)))


def _as_pts(columns: Columns) -> Columns:
    """With no count line a .pts file may be any table, so it must also look like x y z intensity r g b."""
    if list(columns) != names.positional(7) or roles.find_normals(roles.numeric(columns)):
        return columns
    colour = roles.numeric(dict(list(columns.items())[4:]))
    if not roles.find_colour(colour):
        return columns
    _, greens, blues = (len(np.unique(values[:: len(values) // 10_000 + 1])) for values in colour.values())
    ends_with_label = 4 * blues <= greens  # x y z r g b label is all bytes too
    return columns if ends_with_label else dict(zip(_PTS_COLUMNS[7], columns.values(), strict=True))


def _lines_of(path: Path) -> list[str]:
    text = with_plain_nan(decode(path.read_bytes()))
    check_count(max(text.count("\n") - 1, 0))
    return text.splitlines(keepends=True)


class _Reader:
    """Finds where a table's rows are and what its columns are called, and then reads them."""

    def __init__(self, path: Path, lines: list[str]) -> None:
        self.path, self.lines = path, lines
        self.dialect, self.typical = sniff(lines)
        self.declared: list[int] = []  # the lines that give a count of points
        self.skipped: dict[int, str] = {}
        self.spoilt: dict[int, str] = {}  # the lines with a cell that should be a number
        self.numeric = [index for index, cell in enumerate(self.typical) if NUMBER.fullmatch(cell)]
        self.start = self._find_first_row()
        while len(lines) > self.start + 1 and (not _HAS_VALUE.search(lines[-1]) or _SUMMARY.match(lines[-1])):
            self._pass_over(len(lines) - 1)
            lines.pop()
        header = self._find_header()
        self.is_named = bool(header and names.find_all(names.XYZ, header))
        self.names = self._name_columns(header)
        self.xyz = [self.names.index(name) for name in names.find_all(names.XYZ, self.names)]

    def _find_first_row(self) -> int:
        lines = self.lines
        start = next(index for index, line in enumerate(lines) if self._is_row(line))
        while start and self._resembles_row(lines[start - 1]) and not is_comment(lines[start - 1]):
            start -= 1  # a damaged first row is judged like any other, not passed over as a title
        numbering = list(map(str, range(len(self.typical))))  # the header that pandas gives to columns with no names
        is_numbering = cells_of(lines[start], self.dialect.separator) == numbering
        return start + (is_numbering and not all(map(str.isdecimal, self.typical)))

    def _is_row(self, line: str) -> bool:
        return not is_comment(line) and self._holds_point(cells_of(line, self.dialect.separator), self.numeric[:3])

    @staticmethod
    def _holds_point(cells: list[str], places: list[int]) -> bool:
        """Whether the cells at `places` are numbers or gaps. A lone number at the start is a count of points."""
        chosen = [cells[place] for place in places if place < len(cells)]
        has_content = any(chosen[1:]) or count_numbers(cells[1:]) > 0
        return has_content and count_numbers(chosen) + sum(cell in MISSING for cell in chosen) == 3

    def _resembles_row(self, line: str) -> bool:
        cells = cells_of(line, self.dialect.separator)
        return len(cells) == len(self.typical) and count_numbers(cells) > 1 and not names.find_all(names.XYZ, cells)

    def _find_header(self) -> list[str] | None:
        """Look above the rows for a line that names x, y and z, or else for words that stand right over them."""
        above = [index for index in range(self.start) if self.lines[index].strip(_FILLER)]
        header, place = None, None
        for index in reversed(above):
            line = names.UNITS.sub("", self.lines[index]) if self.dialect.separator == " " else self.lines[index]
            readings = [cells_of(line.lstrip("#/% "), each) for each in (self.dialect.separator, *SEPARATORS)]
            if naming := [cells for cells in readings if names.find_all(names.XYZ, cells)]:
                header = _with_units(naming[0], self.lines[index])
                place = index
                break
            is_as_wide = len(readings[0]) == len(self.typical) and not count_numbers(readings[0])
            if index == above[-1] and is_as_wide and not is_comment(line):
                header, place = readings[0], index
        for index in above:
            if index != place:
                self._pass_over(index)
        return header

    def _name_columns(self, header: list[str] | None) -> list[str]:
        width = len(self.typical)
        if header is None:
            if self.path.suffix.lower() == ".pts" and width in _PTS_COLUMNS and self.declared:
                return _PTS_COLUMNS[width]
            header = [""] * width
        if self.is_named:
            if any(self.typical[len(header) :]) or (self.dialect.separator == " " and len(header) > width):
                hint = "; are commas both separator and decimal mark?" if self.dialect.separator == "," else ""
                raise ValueError(f"has a header of {len(header)} names over rows of {width} values{hint}")
            return names.distinct(unescaped(name) for name in header + [""] * (width - len(header)))
        if any(names.key(name) in names.XYZ for name in header):
            raise ValueError(f"does not name all of x, y and z in its header ({', '.join(header)})")
        if any(header):
            taken = ", ".join(header[index] for index in self.numeric[:3])
            warn(self.path, f"its header names no x, y and z, so they were taken from the columns {taken}")
        axes = dict(zip(self.numeric, names.XYZ, strict=False))
        return names.distinct(axes.get(index, name) for index, name in enumerate(header))

    def _pass_over(self, index: int) -> None:
        content = self.lines[index].strip(_FILLER)
        if content.isascii() and content.isdecimal():
            self.declared.append(int(content))
        elif content and (not is_comment(content) or self._resembles_row(self.lines[index])):
            self.skipped[index] = content

    def _is_code(self, column: int, cell: str) -> bool:
        may_be_code = self.is_named and column not in self.xyz and not names.is_feature(self.names[column])
        return may_be_code and _CODE.fullmatch(cell) is not None

    def read_at_once(self) -> Columns | None:
        """NumPy is ten times as fast as a walk through the lines, and fastest where it parses every number itself."""
        rows = self.lines[self.start :]
        if columns := self._read_uniform(rows, self.numeric):
            return columns
        others = list(compress(count(), map(_NO_ROW.match, rows)))
        for offset in others:
            rows[offset] = ""
        columns = (self._read_uniform(rows, self.numeric) if others else None) or self._read_uniform(rows, self.xyz)
        for offset in others if columns else []:
            self._pass_over(self.start + offset)
        return columns

    def _read_uniform(self, rows: list[str], numeric: list[int]) -> Columns | None:
        """This works where every line is a row or blank, and the `numeric` columns have no gaps."""
        separator, decimal = self.dialect
        first = cells_of(self.lines[self.start], separator)
        if len(first) != len(self.names):
            return None
        is_word = [index not in numeric or self._is_code(index, cell) for index, cell in enumerate(first)]
        if decimal == ",":
            if separator == "," or any(is_word) or any("." in row for row in rows):
                is_word = [True] * len(first)
            else:
                rows = [row.replace(",", ".") for row in rows]
        dtype = [(name, object if word else np.float64) for name, word in zip(self.names, is_word, strict=True)]
        try:
            delimiter = None if separator == " " else separator
            records = np.loadtxt(rows, dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return None
        if len(records) < len(rows) and any(row.count('"') % 2 for row in rows if '"' in row):
            return None
        columns = fields_of(records)
        for column, name in enumerate(self.names):
            if is_word[column]:
                cells = [cell.strip() for cell in columns[name]]
                if column in self.xyz and not all(cell and (decimal == "." or "." not in cell) for cell in cells):
                    return None
                columns[name] = self._parse(column, cells)
        if any(columns[self.names[axis]].dtype.kind != "f" for axis in self.xyz):
            return None
        return self._mended(columns, (index for index, row in enumerate(rows, self.start) if row.strip()))

    def read_line_by_line(self) -> Columns:
        separator = self.dialect.separator
        width = len(self.names)
        by_column: list[list[str]] = [[] for _ in self.names]
        kept: list[int] = []
        short: dict[int, str] = {}
        for offset, cells in split(("" if is_comment(line) else line for line in self.lines[self.start :]), separator):
            index = self.start + offset
            if '"' in self.lines[index] and any(map(separator_of, "".join(cells).splitlines()[1:])):
                raise ValueError(f"line {index + 1} has a quotation mark that is not closed before the next row")
            has_coordinate = any(NUMBER.fullmatch(cells[axis]) for axis in self.xyz if axis < len(cells))
            if not (has_coordinate and any(cells[1:])) and not self._holds_point(cells, self.xyz):
                self._pass_over(index)
                continue
            if len(cells) < width:
                short[index] = self.lines[index].strip()
            # Between blanks, nothing shows which of the cells is the one that is missing.
            if any(cells[width:]) or len(cells) < (width if separator == " " else max(self.xyz) + 1):
                raise ValueError(f"line {index + 1} has {len(cells)} values, where the other rows have {width}")
            kept.append(index)
            for column, cell in zip(by_column, cells + [""] * (width - len(cells)), strict=False):
                column.append(cell)
        if short and any(map(any, by_column[len(self.typical) - 1 :])):
            warn(self.path, f"left the last values empty in {_describe(short)}")

        # Commas are decimal marks only if no number has a point: otherwise 1,234 may well be a thousand and more.
        numbers = [cell for axis in self.xyz for cell in by_column[axis]]
        has_point = any("." in cell for cell in numbers)
        has_comma = self.dialect.decimal == "," or any("," in cell for cell in numbers)
        self.dialect = Dialect(separator, "," if has_comma and not has_point else ".")
        columns = {name: self._parse(column, by_column[column]) for column, name in enumerate(self.names)}
        for axis in self.xyz:
            if columns[self.names[axis]].dtype.kind == "U":
                row = next(row for row, cell in enumerate(by_column[axis]) if self._numbers([cell]) is None)
                raise ValueError(
                    f"line {kept[row] + 1} has {by_column[axis][row][:40]!r} for {self.names[axis]}, "
                    f"which is not a number; {NUMBER_ADVICE}"
                )
        return self._mended(columns, kept)

    def _mended(self, columns: Columns, row_lines: Iterable[int]) -> Columns:
        """A cell that is no number would turn a whole feature, or all the label ids, into words."""
        spoilt: dict[int, str] = {}
        for name, values in columns.items():
            is_feature = names.is_feature(name)
            if values.dtype.kind == "U" and (is_feature or names.is_placeholder(name) or names.find("label", [name])):
                cells = values.tolist()
                rows = {row: cells[row] for row in spoilt_cells(cells, must_be_numbers=is_feature)}
                if (
                    rows
                    and (numbers := self._numbers(["" if row in rows else cell for row, cell in enumerate(cells)]))
                    is not None
                ):
                    columns[name] = numbers
                    spoilt |= rows
        if spoilt:
            self.spoilt = {index: spoilt[row] for row, index in enumerate(row_lines) if row in spoilt}
        return columns

    def _numbers(self, cells: list[str]) -> np.ndarray | None:
        decimal = self.dialect.decimal
        plain = ["nan" if cell in MISSING else cell.replace(decimal, ".").replace("\u2212", "-") for cell in cells]
        try:
            return None if "_" in "".join(plain) else np.array(plain, np.float64)  # to Python, 1_2 is twelve
        except ValueError:
            return None

    def _parse(self, column: int, cells: list[str]) -> np.ndarray:
        if cells and not self._is_code(column, cells[0]) and (numbers := self._numbers(cells)) is not None:
            return numbers
        if max(map(len, cells), default=0) > _LONGEST_WORD:
            raise ValueError(f"has more than {_LONGEST_WORD} characters in a cell of the column '{self.names[column]}'")
        return np.array([unescaped(cell) for cell in cells], str)

    def check(self, columns: Columns) -> None:
        """Refuse what would be a silent misreading, and drop the columns that only a stray separator made."""
        for name in filter(names.is_placeholder, self.names):
            if columns[name].dtype.kind == "f" and np.isnan(columns[name]).all():
                del columns[name]
        x = columns[self.names[self.xyz[0]]]
        check_complete(sum(self.declared), len(x))
        if 0 < sum(self.declared) < len(x):
            warn(self.path, f"declares {sum(self.declared):,} points, but all of its {len(x):,} were read")
        if not self.is_named and len(self.numeric) > 3 and len(x) > 4 and np.all(np.diff(x[1:]) == 1):
            raise ValueError("its first column counts the rows, so may not be x; add a header such as id,x,y,z")
        if self.dialect != Dialect(",", "."):  # those who group digits with points do not separate with commas
            self._check_decimal_mark()
        if self.spoilt:
            warn(self.path, f"left a gap for what is not a number in {_describe(self.spoilt)}")
        if self.skipped:
            warn(self.path, f"skipped {_describe(self.skipped)}")

    def _check_decimal_mark(self) -> None:
        """1,234 and 1.234 are fractions to some and thousands to others. Nearly always, another number settles it."""
        separator, mark = self.dialect
        doubt, has_whole = "", False
        for index in self._sample_with(mark):
            cells = [] if _NO_ROW.match(self.lines[index]) else cells_of(self.lines[index], separator)
            for column, cell in enumerate(cells):
                if not NUMBER.fullmatch(cell):
                    continue
                if mark in cell and not may_be_thousands(cell):
                    return
                if column in self.xyz and mark in cell:
                    doubt = doubt or f"line {index + 1} has {cell!r}, whose '{mark}' may mark decimals or thousands"
                elif column in self.xyz:
                    has_whole |= bool(cell.strip("+-0"))  # then the two readings differ in shape, not just in unit
        if doubt and has_whole and mark == ",":
            raise ValueError(f"{doubt}; save it with decimal points and no thousands separators")
        if doubt and (has_whole or mark == ","):
            warn(self.path, f"{doubt}; it was read as a decimal mark")

    def _sample_with(self, mark: str) -> Iterator[int]:
        """Rows from all through the table, and then from those that hold `mark`, however few they are."""
        rows = range(self.start, len(self.lines))
        yield from rows[:: len(rows) // 1000 + 1]
        marked = [index for index in rows if mark in self.lines[index]]
        yield from marked[:: len(marked) // 1000 + 1]


def _with_units(header: list[str], line: str) -> list[str]:
    """Give x, y and z back the units that were taken out of a line of blank-separated names."""
    found = {
        name: re.search(rf"(?<!\w){re.escape(name)}{names.UNITS.pattern}", line)
        for name in names.find_all(names.XYZ, header)
    }
    return [name + "".join(unit[1].split()) if (unit := found.get(name)) else name for name in header]


def _describe(lines: dict[int, str]) -> str:
    first = min(lines)
    return f"line {first + 1} ({lines[first][:40]!r})" + (f" and {len(lines) - 1:,} more" if len(lines) > 1 else "")
