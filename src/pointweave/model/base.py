"""What every model can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack, overload

from pointweave.config import Preprocessing
from pointweave.config.terms import Scores
from pointweave.data.dataset import Data, Dataset, open_dataset
from pointweave.errors import PointweaveError
from pointweave.evaluation.scoring import Scored
from pointweave.inference.embedding import Features
from pointweave.inference.export.check import Agreement
from pointweave.inference.inputs import PathLike, Source, is_one
from pointweave.inference.instances import ObjectsPrediction
from pointweave.io.instances import By
from pointweave.models.checkpoint import Checkpoint, write_checkpoint
from pointweave.report.records import Case, Report
from pointweave.tasks.results import Prediction


class PredictOptions(TypedDict, total=False):
    category: str | None
    up: str | None
    votes: int
    multi_scale: bool
    report: PathLike | None


class Passes(NamedTuple):
    """How a model is asked to look at its input."""

    category: str | None = None
    up: str | None = None
    points: int | None = None
    votes: int = 1
    multi_scale: bool = False

    def settings(self, usual: Preprocessing) -> Preprocessing:
        changes = {"up": self.up, "gltf_up": self.up, "points": self.points}
        return usual.changed(**{name: value for name, value in changes.items() if value is not None})


class Model(ABC):
    """A network with its classes and preprocessing. `load` and `train` return one. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint, precision: str = "fp32") -> None:
        self._checkpoint, self._precision = checkpoint, precision
        self.card, self.network = checkpoint.card, checkpoint.network
        self.task = self.card.task
        self.classes = list(self.card.vocabulary.names)
        self.categories = list(self.card.vocabulary.categories)

    def __repr__(self) -> str:
        return f"<Model {self.card.network} for {self.task}, {len(self.classes)} classes>"

    @overload
    def predict(self, source: Source, **options: Unpack[PredictOptions]) -> Any: ...
    @overload
    def predict(self, source: Sequence[Source], **options: Unpack[PredictOptions]) -> list[Any]: ...
    def predict(self, source: Any, **options: Unpack[PredictOptions]) -> Any:
        """Classify, segment or label a file, an (N, 3) array or a `Cloud`. A list of them gives a list.

        The options are those of `predict_each`.
        """
        if is_one(source):
            return self.predict([source], **options)[0]
        results = []
        for _, result in self.predict_each(source, **options):
            if isinstance(result, PointweaveError):
                raise result
            results.append(result)
        return results

    def predict_each(
        self,
        sources: Iterable[Source],
        *,
        category: str | None = None,
        up: str | None = None,
        votes: int = 1,
        multi_scale: bool = False,
        report: PathLike | None = None,
    ) -> Iterator[tuple[Any, Prediction | PointweaveError]]:
        """Each source with its prediction, in order and a few at a time. A bad one comes with its error, when found.

        `category` is the object's, for a segmenter trained with categories; by default, the name of the file's folder.
        `up` is the input's up axis, if it differs from the training data's or from what its format declares.
        `votes` and `multi_scale` average several passes. `report` names a page to write, which lists every answer.
        """
        page = None
        if report is not None:
            from pointweave.report.predictions import PredictionPage  # Most calls do without its imports.

            page = PredictionPage(self.card, report)
        for source, result in self._predictions(sources, Passes(category, up, None, votes, multi_scale)):
            if page:
                page.add(source, result if isinstance(result, PointweaveError) else result.case)
            yield source, result
        if page:
            page.write()

    def predict_objects(
        self,
        source: Source,
        by: str | int,
        *,
        no_object: str | int | None = None,
        category: str | None = None,
        up: str | None = None,
        votes: int = 1,
        multi_scale: bool = False,
    ) -> ObjectsPrediction:
        """Take the points of each id in the field `by` as one object, and give its answer to all of them.

        -1, a declared no-data value and `no_object` stand for no object. The other options are `predict_each`'s.
        """
        return self._objects(source, By(by, no_object), Passes(category, up, None, votes, multi_scale))

    @overload
    def embed(self, source: Source, *, category: str | None = None, up: str | None = None) -> Features: ...  # type: ignore[overload-overlap]
    @overload
    def embed(
        self, source: Sequence[Source], *, category: str | None = None, up: str | None = None
    ) -> list[Features]: ...
    def embed(self, source: Any, *, category: str | None = None, up: str | None = None) -> Any:
        """The features of a file, an array or a `Cloud`, for search and clustering. A list gives a list."""
        if not is_one(source):
            return [self.embed(one, category=category, up=up) for one in source]
        return self._features(source, Passes(category, up))

    def evaluate(
        self,
        data: Data,
        *,
        category: str | None = None,
        up: str | None = None,
        label: str | int | None = None,
        by: str | int | None = None,
        no_object: str | int | None = None,
        classes: PathLike | None = None,
        points: int | None = None,
        votes: int = 1,
        multi_scale: bool = False,
        robustness: bool = False,
        report: PathLike | None = None,
        skip_bad: bool = False,
        temp_dir: PathLike | None = None,
        progress: bool = True,
    ) -> Scores:
        """Score the test split of a folder or a benchmark, or all of it, less what the model was trained on.

        `by` scores each id of that field as one object. `no_object` and `classes` are then as in training.
        `points` shows the network another number of points than it was trained with.
        `robustness` also scores corrupted copies. `report` names a page to write.
        `temp_dir` holds scenes while they are scored.
        """
        write_page = _page_writer(report)
        dataset = open_dataset(data, progress=progress)
        if ids := By.asked(by, no_object, classes):
            dataset = self._objects_in(dataset, ids, label, Path(classes) if classes else None)
        passes = Passes(category, up or dataset.up, points, votes, multi_scale)
        scores, scorer = self.scored(
            dataset,
            passes,
            label=label,
            robustness=robustness,
            skip_bad=skip_bad,
            progress=progress,
            temp_dir=Path(temp_dir) if temp_dir else None,
        )
        if write_page:
            source = f"The {scores['split']} split" if scores["split"] else "The whole folder"
            write_page(Report(dataset.name, self.card, source, scores, cases=scorer.worst, files=scorer.files))
        return scores

    def worst_cases(self, data: Data) -> list[Case]:
        """The dozen clouds of `evaluate` that were answered worst, each with its truth and prediction."""
        dataset = open_dataset(data)
        return self.scored(dataset, Passes(up=dataset.up), skip_bad=True)[1].worst

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write the one file that `load` needs. `half` stores the weights in half precision, and half the space."""
        write_checkpoint(self._checkpoint, Path(path), half=half)

    @abstractmethod
    def export(
        self, path: PathLike, *, overwrite: bool = False, unfamiliar: bool = False, portable: bool = False
    ) -> Agreement:
        """Write one ONNX file that does all that `predict` does, and return how closely the two were found to agree.

        `unfamiliar` gives a classifier's file a second output of that name. A `portable` file takes a fixed number
        of points in float32, and has no loops, so that OpenVINO and browsers can run it.
        """

    @abstractmethod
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
        """The scores of `evaluate`, with the tallies and the cases behind them."""

    @abstractmethod
    def _predictions(
        self, sources: Iterable[Source], passes: Passes
    ) -> Iterator[tuple[Any, Prediction | PointweaveError]]: ...

    @abstractmethod
    def _objects(self, source: Source, by: By, passes: Passes) -> ObjectsPrediction: ...

    @abstractmethod
    def _objects_in(self, dataset: Dataset, by: By, label: str | int | None, classes: Path | None) -> Dataset: ...

    @abstractmethod
    def _features(self, source: Source, passes: Passes) -> Features: ...


def _page_writer(path: PathLike | None) -> Callable[[Report], None] | None:
    if path is None:
        return None
    from pointweave.report.page import report_path, write_report  # Most calls do without its imports.

    return partial(write_report, path=report_path(path))
