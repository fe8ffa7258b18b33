"""Words in formats that hold only numbers: the field holds ids, and notes in the header say what each id means."""

import json
import re
from collections.abc import Iterable

import numpy as np

from pointweave.io.failures import parsing_as
from pointweave.io.table import Columns

_NOTE = re.compile(r'word (".*") (\d+) (".*")')


def encode(columns: Columns) -> tuple[Columns, list[str]]:
    """Numeric columns, and one line of ASCII for each word. Ids follow the words' sorted order; "" is -1."""
    numbers = dict(columns)
    notes = []
    for name, values in columns.items():
        if values.dtype.kind == "U":
            words, ids = np.unique(values, return_inverse=True)
            blank = int(words[0] == "")
            numbers[name] = (ids - blank).astype(np.int32)
            notes += [f"word {json.dumps(name)} {id_} {json.dumps(word)}" for id_, word in enumerate(words[blank:])]
    return numbers, notes


def is_note(line: str) -> bool:
    return _NOTE.fullmatch(line) is not None


def decode(columns: Columns, notes: Iterable[str]) -> Columns:
    vocabularies: dict[str, dict[int, str]] = {}
    for note in filter(None, map(_NOTE.fullmatch, notes)):
        with parsing_as("a file with words noted in its header"):
            vocabularies.setdefault(json.loads(note[1]), {-1: ""})[int(note[2])] = json.loads(note[3])
    decoded = dict(columns)
    for name in vocabularies.keys() & columns.keys():
        ids, index = np.unique(columns[name], return_inverse=True)
        # An editor may have added ids that have no word.
        decoded[name] = np.array([vocabularies[name].get(id_, str(id_)) for id_ in ids.tolist()], str)[index]
    return decoded
