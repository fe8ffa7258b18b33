"""Going through many tiles, each with the rims of those that adjoin it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import batched

import numpy as np

from pointweave.config import Preprocessing
from pointweave.errors import PointweaveError
from pointweave.inference.scenes.tiles import rims_of
from pointweave.inference.scenes.workers import Job, Workers
from pointweave.io.spill import Spill
from pointweave.sampling.scenes.rows import row_width
from pointweave.sampling.scenes.tiles import Tile

_TILES_PER_WORKER, _MOST_TILES = 8, 400  # In a round. Each holds a file open, and its rims in memory.


def work_through[T](
    tiles: Sequence[Tile],
    wanted: Sequence[int],
    settings: Preprocessing,
    workers: Workers,
    job_for: Callable[[int, list[np.ndarray], ExitStack], Job[T]],
) -> Iterator[tuple[int, T | PointweaveError]]:
    """The result of each wanted tile's job. `job_for` gets its place, its rims, and a stack that lasts for the round.

    A neighbour that cannot be read lends nothing. Its own job will say what is wrong with it.
    """
    is_wanted = set(wanted)
    has_lent: set[int] = set()
    borrowed: dict[int, dict[int, range]] = defaultdict(dict)
    with Spill(workers.temp_dir, np.int32, row_width(settings)) as rims:
        for places in batched(wanted, min(_TILES_PER_WORKER * workers.size, _MOST_TILES)):
            lenders = sorted({other for place in places for other in tiles[place].neighbours} - has_lent)
            has_lent.update(lenders)
            takers = [[other for other in tiles[lender].neighbours if other in is_wanted] for lender in lenders]
            lending = [
                partial(rims_of, tiles[lender], [tiles[taker].box for taker in own], settings)
                for lender, own in zip(lenders, takers, strict=True)
            ]
            lendings = workers.run(lending, [tiles[lender].scan.name for lender in lenders])
            for lender, own, lent in zip(lenders, takers, lendings, strict=True):
                if not isinstance(lent, PointweaveError):
                    for taker, rows in zip(own, lent, strict=True):
                        borrowed[taker][lender] = rims.append(rows)
            with ExitStack() as stack:
                jobs = {}
                for place in places:
                    try:
                        runs = sorted(borrowed.pop(place, {}).items())
                        jobs[place] = job_for(place, [rims.read(run) for _, run in runs], stack)
                    except PointweaveError as error:
                        yield place, error
                results = workers.run(list(jobs.values()), [tiles[place].scan.name for place in jobs])
                stack.callback(results.close)
                yield from zip(jobs, results, strict=True)
