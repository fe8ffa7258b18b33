"""How much a file may hold if it is read whole. Only a scene comes near these, and as LAS or LAZ it is not."""

from pointweave.io.failures import Refusal

MAX_POINTS = 50_000_000
MAX_FACES = 2 * MAX_POINTS
MAX_BYTES = 8 * 2**30


def check_count(count: int, things: str = "points") -> int:
    """Pass on a count that a header declares, before anything of that size is allocated."""
    limit = MAX_POINTS if things == "points" else MAX_FACES
    if not 0 <= count <= limit:
        raise Refusal(f"has {count:,} {things}, and the limit is {limit:,}")
    return count


def check_complete(declared: int, found: int, things: str = "points") -> None:
    if found < declared:
        raise Refusal(f"is cut short: it declares {declared:,} {things} but holds {found:,}")


def check_size(size: int) -> int:
    """Pass on a number of bytes: of a file, or of what a compressed one would unpack to."""
    if not 0 <= size <= MAX_BYTES:
        raise Refusal(f"has {size:,} bytes of data, and the limit is {MAX_BYTES // 2**30} GiB")
    return size
