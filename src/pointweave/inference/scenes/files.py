"""From a survey's files to their labelled copies, leaving alone those that are finished."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.data.seal import is_work_of
from pointweave.errors import PointweaveError, naming
from pointweave.inference.devices import choose_device
from pointweave.inference.outputs import Outputs
from pointweave.inference.scenes.blocks import Labeller
from pointweave.inference.scenes.relabelling import Saving
from pointweave.inference.scenes.saving import save_scan
from pointweave.inference.scenes.survey import work_through
from pointweave.inference.scenes.tiles import LabelledTile, Means
from pointweave.inference.scenes.workers import Job, Workers
from pointweave.io import side_files
from pointweave.io.atomic import remove_unfinished
from pointweave.io.scans import Scan, is_las, open_scan
from pointweave.io.spill import Spill
from pointweave.models.checkpoint import checksum_of
from pointweave.report.records import Case
from pointweave.sampling.scenes.tiles import Tile, lay_out


@dataclass(frozen=True)
class Order:
    """All that decides an output, besides its input."""

    labeller: Labeller
    saving: Saving
    device: str | None = None  # For a cluster's workers, each of which chooses its own by default.
    draws: bool = False  # Whether a report is wanted.

    def digest(self) -> bytes:
        labeller = self.labeller
        options = labeller.settings, labeller.precision, labeller.temperature, labeller.votes, self.saving
        return hashlib.sha256(ascii((checksum_of(labeller.network.state_dict()), options)).encode()).digest()


class Labelled(NamedTuple):
    output: Path
    was_finished: bool = False
    case: Case | None = None


def label_files(
    files: list[Path], outputs: Outputs, order: Order, workers: Workers, expect: Callable[[dict[Path, int]], None]
) -> Iterator[tuple[Path, Labelled | PointweaveError]]:
    """Each file with its output or its error: the finished ones first. `expect` is told the sizes of the others."""
    digest = order.digest()
    opening = [partial(_open, file.absolute(), str(file), digest) for file in files]
    opened: list[tuple[Path, Scan, bytes]] = []
    for file, result in zip(files, workers.run(opening, list(map(str, files))), strict=True):
        if isinstance(result, PointweaveError):
            yield file, result
        else:
            opened.append((file, *result))
    tiles = lay_out([scan for _, scan, _ in opened], order.labeller.settings)
    wanted = []
    for place, (file, _, job) in enumerate(opened):
        if finished := next((path for path in outputs.existing(file) if is_work_of(path, job)), None):
            outputs.tidy(finished)
            yield file, Labelled(finished, was_finished=True)
        else:
            wanted.append(place)
    expect({opened[place][0]: opened[place][1].count for place in wanted})
    claimed: dict[int, Path] = {}

    def job_for(place: int, rims: list[np.ndarray], stack: ExitStack) -> Job[Case | None]:
        file, scan, job = opened[place]
        order.saving.check(scan, outputs.suffix_for(file))
        # A cluster's worker may have finished it meanwhile, for a command that was killed.
        claimed[place] = stack.enter_context(outputs.claim(file, partial(is_work_of, job=job)))
        return partial(_label_file, tiles[place], rims, claimed[place].absolute(), order, job)

    for place, case in work_through(tiles, wanted, order.labeller.settings, workers, job_for):
        yield opened[place][0], case if isinstance(case, PointweaveError) else Labelled(claimed[place], case=case)


def _open(path: Path, name: str, order: bytes, means: Means) -> tuple[Scan, bytes]:
    """The scan, and a digest of it and the order."""
    scan = open_scan(path, name=name)
    digest = hashlib.sha256(order)
    with naming(name):
        for part in path, *side_files(path):
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return scan, digest.digest()


def _label_file(
    tile: Tile, rims: list[np.ndarray], output: Path, order: Order, job: bytes, means: Means
) -> Case | None:
    labeller = order.labeller
    if order.device:
        labeller = replace(labeller, network=labeller.network.to(choose_device(order.device)))
    with naming(output):
        remove_unfinished(output)
    with ExitStack() as stack:
        labelled = stack.enter_context(LabelledTile(tile, labeller, means))
        scan, records = tile.scan, None
        if not (scan.header and is_las(output)):
            scan = replace(scan, held=scan.whole(), header=None)
            labelled.read(scan.chunks())
        elif scan.header.are_points_compressed:  # Disk is quicker than decoding them again.
            kept = stack.enter_context(Spill(means.temp_dir, np.uint8, scan.header.point_format.size))
            runs: list[range] = []
            labelled.read(map(scan.cloud_of, _keeping(scan.records(means.threads), kept, runs)))
            records = map(kept.read, runs)
        else:
            labelled.read(scan.chunks())
        labelled.label(rims)
        answers = ((chunk.numbers, chunk.confidence) for chunk in labelled.chunks())
        save_scan(output, scan, answers, order.saving, job, records, means.temp_dir)
        return labelled.case() if order.draws else None


def _keeping(chunks: Iterator[np.ndarray], spill: Spill, runs: list[range]) -> Iterator[np.ndarray]:
    for chunk in chunks:
        runs.append(spill.append(chunk))
        yield chunk
