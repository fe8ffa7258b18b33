"""What to do about the files of a data folder that cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager

from pointweave.errors import PointweaveError
from pointweave.terminal import say

_ADVICE = "--skip-bad leaves bad files out"


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Around the work on one file, whose error is then noted and not raised."""
    try:
        yield
    except PointweaveError as error:
        problems.append(str(error))


def report_bad_files(problems: list[str], *, skip: bool) -> None:
    """Name them all at once, so that the user need not find them one run at a time. Stop unless `skip`."""
    if skip:
        for problem in problems:
            say(f"Skipped {problem}")
    elif len(problems) == 1:
        raise PointweaveError(f"{problems[0]} ({_ADVICE})")
    elif problems:
        raise PointweaveError("\n  ".join([f"{len(problems)} files cannot be used ({_ADVICE}):", *problems]))
