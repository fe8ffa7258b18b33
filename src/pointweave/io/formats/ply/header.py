"""PLY's types, and what is kept of a file to write it back."""

from dataclasses import dataclass, field

import numpy as np

from pointweave.io.table import Lists

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"float": "f4", "double": "f8"}
TYPE_NAMES = {code: name for name, code in TYPES.items()}
TYPES |= {np.dtype(code).name: code for code in [*TYPE_NAMES, "i8", "u8", "f2"]}
Values = dict[str, np.ndarray | Lists]


@dataclass(frozen=True)
class Header:
    comments: list[str] = field(default_factory=list)
    elements: dict[str, Values] = field(default_factory=dict)  # all that the table has no place for
