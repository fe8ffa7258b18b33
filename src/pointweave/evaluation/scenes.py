"""Scoring a model on whole scans, by the very path that `predict` takes, and never where it was trained."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointweave.config.terms import FORMER_CLASSES, Scores
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import Dataset
from pointweave.data.folders import Entry
from pointweave.data.scenes.footprints import Seen
from pointweave.data.scenes.reading import LabelBook
from pointweave.data.scenes.recognising import scan_of
from pointweave.data.scenes.squares import Squares
from pointweave.data.seal import has_unedited_classes, holds_answers, not_truth
from pointweave.errors import PointweaveError
from pointweave.evaluation.evaluator import entries_to_score
from pointweave.evaluation.scoring import Scored
from pointweave.inference.scenes.blocks import Labeller
from pointweave.inference.scenes.survey import work_through
from pointweave.inference.scenes.tiles import LabelledTile, Means
from pointweave.inference.scenes.workers import Job, Workers
from pointweave.io.scans import Scan
from pointweave.models.checkpoint import Checkpoint
from pointweave.report.records import Case, FileRow, keep_worst
from pointweave.sampling.scenes.tiles import Tile, lay_out
from pointweave.tasks.metrics import AreaTallies, Tally, all_pairs
from pointweave.tasks.scenes import Scenes
from pointweave.terminal import track

_AREA_CELLS = 128  # Along the squares that are tallied apart, for the interval of the score.


def add_scene(scored: Scored, task: Scenes, case: Case, tallies: list[Tally]) -> None:
    pairs = all_pairs(tallies)
    case = replace(case, score=task.score([Tally(None, pairs, np.zeros(1))])["miou"])
    scored.tallies += tallies
    keep_worst(scored.worst, case)
    scored.files.append(FileRow.of(case, task.vocabulary.names, pairs))


def refuse_answers(scan: Scan) -> None:
    if not scan.header and holds_answers(scan.whole()):
        raise not_truth(scan.name)
    if scan.header and scan.label is None and has_unedited_classes(Path(str(scan.path))):
        raise not_truth(scan.name, FORMER_CLASSES)


class _Result(NamedTuple):
    case: Case
    tallies: list[Tally]
    counts: Counter[str]


class SceneEvaluator:
    def __init__(
        self,
        checkpoint: Checkpoint,
        labeller: Labeller,
        dataset: Dataset,
        *,
        label: str | int | None = None,
        skip_bad: bool = False,
        temp_dir: Path | None = None,
    ) -> None:
        settings = dataset.label_ids.added_to(labeller.settings)
        self._labeller = replace(labeller, settings=settings)
        self._task = Scenes(checkpoint.card.vocabulary, settings.either | dataset.label_ids.either)
        self._checkpoint, self._dataset = checkpoint, dataset
        self._label = checkpoint.card.label if label is None else label
        self._skip_bad, self._temp_dir = skip_bad, temp_dir
        self._squares = dataset.fold.squares if dataset.fold else Squares(_AREA_CELLS * float(settings.grid or 0))

    def run(self, *, progress: bool = False) -> tuple[Scores, Scored]:
        dataset = self._dataset
        entries = [one for one in dataset.entries if one.split != "test"] if dataset.fold else entries_to_score(dataset)
        scored, counts = Scored(), Counter(left_out_as_trained_on=0, chose_checkpoint=0)
        problems: dict[Entry, PointweaveError] = {}
        scans = {}
        for entry in entries:
            try:
                refuse_answers(scan := scan_of(entry, self._label))
                scans[entry] = scan
            except PointweaveError as error:
                problems[entry] = error
        if not self._skip_bad:
            report_bad_files(list(map(str, problems.values())), skip=False)
        tiles, opened = lay_out(list(scans.values()), self._labeller.settings), list(scans)

        def job_for(place: int, rims: list[np.ndarray], stack: ExitStack) -> Job[_Result]:
            return partial(self._score, tiles[place], rims)

        results = work_through(tiles, range(len(tiles)), self._labeller.settings, Workers(self._temp_dir), job_for)
        for place, result in track(results, "Scoring", progress, len(tiles)):
            if isinstance(result, PointweaveError):
                problems[opened[place]] = result
                continue
            counts.update(result.counts)
            if result.tallies:
                case = replace(result.case, name=dataset.relative_name(opened[place]))
                add_scene(scored, self._task, case, result.tallies)
        report_bad_files(list(map(str, problems.values())), skip=self._skip_bad and bool(scored.tallies))
        if not scored.tallies:
            raise PointweaveError(
                f"{dataset.root}: nothing to score, as the model was trained on all its labelled land"
            )
        scores = self._task.score(scored.tallies) | {"count": len(scored.files)}
        scored.files += [FileRow.failed(entry.name, error) for entry, error in problems.items()]
        return scores | {"split": entries[0].split, **counts, "skipped": len(problems)}, scored

    def _score(self, tile: Tile, rims: list[np.ndarray], means: Means) -> _Result:
        book, tallies, counts, drawn = LabelBook(), AreaTallies(), Counter[str](), []
        with LabelledTile(tile, self._labeller, means, book) as labelled:
            labelled.read(tile.scan.chunks(means.threads))
            if not book.labels:
                raise PointweaveError(f"{tile.scan.name}: has no labelled points")
            targets = self._task.targets(book.labels, tile.scan.name)
            labelled.label(rims)
            footprints = self._checkpoint.trained_on, self._checkpoint.validated_on
            is_trained, is_validated = (Seen(own, labelled.patches, tile.frame) for own in footprints)
            for chunk in labelled.chunks():
                metres = tile.frame.metres(labelled.rows.read(chunk.rows)[:, :2])
                areas = self._squares.keys(metres)
                # Training has kept off a fold's squares, though a footprint's columns reach into them.
                is_barred = ~fold.holds(areas) if (fold := self._dataset.fold) else is_trained(metres)
                known = np.flatnonzero((chunk.numbers >= 0) & (targets[chunk.codes] >= 0))
                points = known[~is_barred[chunk.owners[known]]]
                owners, numbers = chunk.owners[points], chunk.numbers[points].astype(np.int64)
                counts["left_out_as_trained_on"] += len(known) - len(points)
                counts["chose_checkpoint"] += int(is_validated(metres)[owners].sum())
                truth = np.full(len(chunk.owners), -1)
                truth[points] = self._task.settled_by(targets[chunk.codes[points]], numbers)
                tallies.add(areas[owners], truth[points], numbers, chunk.confidence[points])
                drawn.append(truth[chunk.drawn])
            return _Result(labelled.case(drawn), tallies.tallies(), counts)
