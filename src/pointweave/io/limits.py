"""How much one file may hold. A file is one object, so these are far above real use."""

MAX_POINTS = 50_000_000
MAX_FACES = 2 * MAX_POINTS
MAX_BYTES = 8 * 2**30


def check_count(count: int, things: str = "points") -> int:
    """Pass on a count that a header declares, before anything of that size is allocated."""
    limit = MAX_POINTS if things == "points" else MAX_FACES
    if not 0 <= count <= limit:
        raise ValueError(f"has {count:,} {things}, and the limit is {limit:,}")
    return count


def check_complete(declared: int, found: int, things: str = "points") -> None:
    if found < declared:
        raise ValueError(f"is cut short: it declares {declared:,} {things} but holds {found:,}")
