"""A model of whole scenes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pointweave.config.terms import OUTPUT_FOLDER, Label, Scores
from pointweave.data.arrays import as_cloud
from pointweave.data.dataset import Dataset
from pointweave.errors import PointweaveError
from pointweave.evaluation.scenes import SceneEvaluator
from pointweave.evaluation.scoring import Scored
from pointweave.inference.files import find_files
from pointweave.inference.inputs import PathLike, Source
from pointweave.inference.outputs import Outputs
from pointweave.inference.scenes.blocks import Labeller
from pointweave.inference.scenes.files import Labelled, Order, label_files
from pointweave.inference.scenes.progress import SurveyProgress
from pointweave.inference.scenes.relabelling import Saving
from pointweave.inference.scenes.results import ScenePrediction, predict_tile
from pointweave.inference.scenes.survey import work_through
from pointweave.inference.scenes.workers import Job, Workers, workers_at
from pointweave.io.instances import By
from pointweave.io.scans import open_scan
from pointweave.model.base import Model, Passes
from pointweave.sampling.scenes.tiles import lay_out
from pointweave.tasks.results import Prediction


class SceneModel(Model):
    def predict_files(
        self,
        paths: PathLike | Sequence[PathLike],
        out: PathLike = OUTPUT_FOLDER,
        *,
        format: str | None = None,
        keep: Sequence[Label] = (),
        only_unclassified: bool = False,
        ids: Mapping[str, int] | None = None,
        colour: bool = False,
        overwrite: bool = False,
        up: str | None = None,
        votes: int = 1,
        temp_dir: PathLike | None = None,
        scheduler: str | None = None,
        device: str | None = None,
        draw: bool = False,
        progress: bool = False,
    ) -> Iterator[tuple[Path, Labelled | PointweaveError]]:
        """Write each file, or each in a folder, to `out` with its points labelled. Memory stays bounded.

        Yields each input with its result, whose `output` is the path, or with its error. The options are those of
        `pointweave predict`. `device` is for a cluster's workers, and `draw` gives each result a `case` for a report.
        """
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        files, problems = find_files(tuple(map(Path, given)), Path(out))
        outputs = Outputs(Path(out), files, format, overwrite)
        saving = Saving(
            self.card.vocabulary,
            tuple(map(str, keep)),
            only_unclassified,
            dict(ids or {}),
            colour,
            self.card.preprocessing.aliases,
        )
        order = Order(self._labeller(Passes(up=up, votes=votes)), saving, draws=draw)
        if scheduler:
            order = replace(
                order, labeller=replace(order.labeller, network=deepcopy(self.network).cpu()), device=device or "auto"
            )
        yield from problems.items()
        with (
            SurveyProgress(progress) as shown,
            # The system's temporary folder is often in memory.
            workers_at(scheduler, Path(temp_dir or out), shown.advance) as workers,
        ):
            for file, result in label_files(list(files), outputs, order, workers, shown.expect):
                shown.finish(file)
                yield file, result

    def export(
        self, path: PathLike, *, overwrite: bool = False, unfamiliar: bool = False, portable: bool = False
    ) -> NoReturn:
        raise PointweaveError(
            "a scene's model cannot be exported: its grids and neighbourhoods have no form in ONNX that would run at a "
            "scene's size. Deploy the model file, with pointweave predict or pointweave.load"
        )

    def scored(
        self,
        dataset: Dataset,
        passes: Passes,
        *,
        label: str | int | None = None,
        robustness: bool = False,
        skip_bad: bool = False,
        progress: bool = False,
        temp_dir: Path | None = None,
    ) -> tuple[Scores, Scored]:
        _refuse(robustness=robustness)
        evaluator = SceneEvaluator(
            self._checkpoint, self._labeller(passes), dataset, label=label, skip_bad=skip_bad, temp_dir=temp_dir
        )
        return evaluator.run(progress=progress)

    def _predictions(
        self, sources: Iterable[Source], passes: Passes
    ) -> Iterator[tuple[Any, Prediction | PointweaveError]]:
        labeller, saving = self._labeller(passes), Saving(self.card.vocabulary)
        opened, scans = [], []
        for source in sources:
            try:
                scans.append(open_scan(Path(source) if isinstance(source, str | os.PathLike) else as_cloud(source)))
                opened.append(source)
            except PointweaveError as error:
                yield source, error
        tiles = lay_out(scans, labeller.settings)

        def job_for(place: int, rims: list[np.ndarray], stack: ExitStack) -> Job[ScenePrediction]:
            return partial(predict_tile, tiles[place], rims, labeller, saving)

        for place, result in work_through(tiles, range(len(tiles)), labeller.settings, Workers(), job_for):
            yield opened[place], result

    def _objects(self, source: Source, by: By, passes: Passes) -> NoReturn:
        raise _for_objects("by")

    def _objects_in(self, dataset: Dataset, by: By, label: str | int | None, classes: Path | None) -> NoReturn:
        raise _for_objects("by")

    def _features(self, source: Source, passes: Passes) -> NoReturn:
        raise PointweaveError("a scene's model gives no features; a classifier or a part segmenter does")

    def _labeller(self, passes: Passes) -> Labeller:
        _refuse(category=passes.category, points=passes.points, multi_scale=passes.multi_scale)
        settings = passes.settings(self.card.preprocessing)
        return Labeller(self.network, settings, len(self.classes), self._precision, self.card.temperature, passes.votes)


def _refuse(**options: object) -> None:
    for name, value in options.items():
        if value:
            raise _for_objects(name)


def _for_objects(option: str) -> PointweaveError:
    return PointweaveError(f"--{option.replace('_', '-')} is for models of single objects, and this one is for scenes")
