"""Which classes are taken for which, cut down to what can be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MOST_IN_VIEW, _CLOSE_UP, _MOST_CLASSES, _MOST_MISTAKES = 40, 20, 200, 8


class Mistake(NamedTuple):
    truth: str
    predicted: str
    times: int
    share: float  # Of the true class.


class Cell(NamedTuple):
    gap: int  # The empty cells before it.
    times: int
    share: float
    is_right: bool


@dataclass(frozen=True)
class Matrix:
    names: list[str]
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Confusion:
    size: int
    mistakes: list[Mistake]  # The commonest first.
    shown: Matrix
    larger: Matrix | None  # Where `shown` is only the most confused classes.


def summarise_confusion(counts: Mapping[str, Mapping[str, int]], vocabulary: Sequence[str]) -> Confusion:
    totals = {truth: sum(row.values()) for truth, row in counts.items()}
    pairs = [(truth, predicted, times) for truth, row in counts.items() for predicted, times in row.items()]
    errors = sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: -pair[2])
    by_confusion = list(dict.fromkeys(name for pair in errors + pairs for name in pair[:2]))

    def matrix(size: int) -> Matrix:
        chosen = set(by_confusion[:size])
        names = [name for name in dict.fromkeys([*vocabulary, *by_confusion]) if name in chosen]
        rows = []
        for truth in names:
            row = counts.get(truth, {})
            cells = []
            gap = 0
            for predicted in names:
                if times := row.get(predicted):
                    cells.append(Cell(gap, times, times / totals[truth], truth == predicted))
                gap = 0 if times else gap + 1
            rows.append(cells)
        return Matrix(names, rows)

    mistakes = [Mistake(*pair, pair[2] / totals[pair[0]]) for pair in errors[:_MOST_MISTAKES]]
    if len(by_confusion) <= _MOST_IN_VIEW:
        return Confusion(len(by_confusion), mistakes, matrix(_MOST_IN_VIEW), None)
    return Confusion(len(by_confusion), mistakes, matrix(_CLOSE_UP), matrix(_MOST_CLASSES))
