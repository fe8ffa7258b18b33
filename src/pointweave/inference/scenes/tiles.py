"""Labelling one tile in bounded memory: its points go to disk by place, are labelled by block, and return in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pointweave.config import Preprocessing
from pointweave.data.scenes.reading import LabelBook, TileReader
from pointweave.inference.scenes.blocks import RIM, Labeller
from pointweave.inference.threads import mapped
from pointweave.io import Cloud
from pointweave.io.spill import Spill
from pointweave.report.records import Case
from pointweave.sampling.scenes.frames import Box, in_metres
from pointweave.sampling.scenes.patches import Patches, Scene
from pointweave.sampling.scenes.rows import row_width, rows_of, thin
from pointweave.sampling.scenes.tiles import Tile

_SURE = 2**16 - 1
_DRAWN_POINTS = 300_000


class Means(NamedTuple):
    """What the work on one tile may use."""

    threads: int = 1
    temp_dir: Path | None = None
    advance: Callable[[int], None] | None = None  # Told of labelled points. It may raise, to stop the work.


class Chunk(NamedTuple):
    """The answers for a chunk of the file, point by point."""

    numbers: np.ndarray  # -1 for a point that is withheld, noise, or has no place.
    confidence: np.ndarray
    rows: range  # Where the spill has those that stand for them.
    owners: np.ndarray
    codes: np.ndarray  # Of their true labels, if those were read.
    drawn: np.ndarray  # The points that a report may show,
    coordinates: np.ndarray  # and where the file has those.


def rims_of(tile: Tile, neighbours: Sequence[Box], settings: Preprocessing, means: Means) -> list[np.ndarray]:
    """The rows that the tile lends to each of those neighbours."""
    parts: list[list[np.ndarray]] = [[] for _ in neighbours]
    for cloud in tile.scan.chunks(means.threads):
        rows, _ = rows_of(cloud, tile, settings)
        for own, box in zip(parts, neighbours, strict=True):
            near = rows[box.grown(RIM).holds(rows)]
            own.append(near[thin(near)[0]])
        if means.advance:
            means.advance(0)
    return list(map(np.concatenate, parts))


class LabelledTile:
    """Use it in a `with` block: `read`, `label`, and then go through its `chunks`."""

    def __init__(self, tile: Tile, labeller: Labeller, means: Means, book: LabelBook | None = None) -> None:
        self._scan, self._labeller, self._means = tile.scan, labeller, means
        with ExitStack() as stack:
            self.rows = stack.enter_context(Spill(means.temp_dir, np.int32, row_width(labeller.settings)))
            self._owners = stack.enter_context(Spill(means.temp_dir, np.int32, 2 if book else 1))
            self._answers = stack.enter_context(Spill(means.temp_dir, np.uint16, 2))
            self._files = stack.pop_all()
        self._reader = TileReader(tile, labeller.settings, self.rows, book)
        self.patches = self._reader.patches
        self._chunks: list[tuple[range, range, np.ndarray, np.ndarray]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    def read(self, clouds: Iterable[Cloud]) -> None:
        random = np.random.default_rng(0)
        for cloud in clouds:
            rows, owners, codes = self._reader.add(cloud)
            points = self._owners.append(owners if codes is None else np.stack([owners, codes], 1))
            drawn = np.flatnonzero(random.random(len(owners), np.float32) < _DRAWN_POINTS / self._scan.count)
            drawn = drawn[owners[drawn] >= 0]
            self._chunks.append((rows, points, drawn, cloud.points[drawn]))
            self._advance(0)
        self._reader.check(self._labeller.settings.fields)

    def label(self, rims: Sequence[np.ndarray]) -> None:
        borrowed = Patches(self.rows)
        if rims:
            borrowed.add(np.concatenate(rims))
        scene = Scene(self.patches, [borrowed])
        blocks = self.patches.blocks()

        def label_block(block: tuple[Box, int]) -> int:
            box, count = block
            confidence, numbers = self._labeller.answer(scene, box).probabilities.max(0)
            answers = np.stack([numbers.numpy(), np.rint(confidence.numpy() * _SURE)], 1).astype(np.uint16)
            done = 0
            for run in (run for chunk in self.patches.runs(box) for run in chunk):
                self._answers.write(run.start, answers[done : done + len(run)])
                done += len(run)
            return count

        for count in mapped(label_block, blocks, max(min(self._means.threads, len(blocks)), 1)):
            self._advance(count)

    def chunks(self) -> Iterator[Chunk]:
        for rows, points, drawn, coordinates in self._chunks:
            table = self._owners.read(points)
            numbers, confidence = self._answers.read(rows).T
            owners = table[:, 0].astype(np.int64)
            numbers = np.append(numbers.astype(np.int16), np.int16(-1))[owners]
            confidence = np.append(confidence / np.float32(_SURE), np.float32(0))[owners]
            yield Chunk(numbers, confidence, rows, owners, table[:, -1], drawn, coordinates)
            self._advance(0)

    def case(self, truths: Sequence[np.ndarray] = ()) -> Case:
        """What a report draws. `truths` are those of each chunk's drawn points."""
        parts = ((one.coordinates, one.numbers[one.drawn], one.confidence[one.drawn]) for one in self.chunks())
        coordinates, numbers, confidence = map(np.concatenate, zip(*parts, strict=True))
        points = in_metres(coordinates, self._scan, self._labeller.settings)
        truth = np.concatenate(truths) if truths else None
        case = Case.of_scene(self._scan.name, points, numbers.astype(int), confidence, truth, coordinates=coordinates)
        return replace(case, size=self._scan.count)

    def _advance(self, points: int) -> None:
        if self._means.advance:
            self._means.advance(points)
