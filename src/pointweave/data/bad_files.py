"""What to do about the files of a data folder that cannot be used."""

from pointweave.errors import PointweaveError
from pointweave.terminal import say

_ADVICE = "--skip-bad leaves bad files out"


def report_bad_files(problems: list[str], *, skip: bool) -> None:
    """Name them all at once, so that the user need not find them one run at a time. Stop unless `skip`."""
    if skip:
        for problem in problems:
            say(f"Skipped {problem}")
    elif len(problems) == 1:
        raise PointweaveError(f"{problems[0]} ({_ADVICE})")
    elif problems:
        raise PointweaveError("\n  ".join([f"{len(problems)} files cannot be used ({_ADVICE}):", *problems]))
