"""What the three kinds of report have in common."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pointweave.config.terms import Label

Findings = dict[str, Any]


def problem(kind: str, message: str, details: Iterable[str] = ()) -> Findings:
    """`kind` is for programs; `message` gives the cause and the remedy; `details` has a line for each case."""
    return {"kind": kind, "message": message, "details": list(details)}


def cases(kind: str, message: str, details: Iterable[str]) -> list[Findings]:
    """One problem, or none if there is no case of it."""
    found = problem(kind, message, details)
    return [found] if found["details"] else []


@contextmanager
def noting_warnings(problems: list[Findings]) -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    messages = dict.fromkeys(str(warning.message) for warning in caught)
    problems += cases("warnings", "Something was skipped or assumed in reading; check that it is right.", messages)


def check_spelling(labels: Iterable[Label]) -> list[Findings]:
    spellings = defaultdict(list)
    for label in labels:
        spellings[str(label).casefold()].append(repr(label))
    return cases(
        "spelling",
        "Labels that differ only in letter case are learnt as different things. If they are one, spell them alike.",
        (" and ".join(alike) for alike in spellings.values() if len(alike) > 1),
    )
