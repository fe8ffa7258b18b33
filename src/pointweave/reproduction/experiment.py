"""A table on one data set: its runs, their cost, and the result."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pointweave.config import Recipe
from pointweave.config.named import read_recipe
from pointweave.config.terms import Scores
from pointweave.data.dataset import Dataset, open_dataset
from pointweave.errors import PointweaveError, blaming
from pointweave.io.atomic import atomic_path
from pointweave.model import load
from pointweave.reproduction import figures
from pointweave.reproduction.results import SIZES, Cell, Line, Result, unit_of
from pointweave.reproduction.sizes import measure_size
from pointweave.reproduction.tables import PaperTable, Row
from pointweave.reproduction.trial import Trial, with_test_split
from pointweave.training.job import TrainingJob

_THINNINGS = 2, 4, 8
_HARMLESS = {
    "seed",
    "precision",
    "compile",
    "up",
    "gltf_up",
    "label",
    "task",
}  # Settings that leave the experiment the paper's.
_MOST_SEEDS = 100


@dataclass(frozen=True)
class Request:
    data: str | None
    out: Path
    seeds: int
    recipe: str | None  # In place of the papers'.
    settings: dict[str, Any]
    device: str | None
    devices: int
    skip_bad: bool

    def job(self, dataset: Dataset, recipe: Recipe) -> TrainingJob:
        return TrainingJob(dataset, recipe.given(), self.device, self.skip_bad)


def _task_of(benchmark: str) -> str | None:
    return read_recipe(f"tce-{benchmark}").task


def experiments(table: PaperTable, request: Request) -> list["Experiment"]:
    """One for each of the table's benchmarks, or for the user's data the one that has its task."""
    if not 1 <= request.seeds <= _MOST_SEEDS:
        raise PointweaveError(f"--seeds must be from 1 to {_MOST_SEEDS}")
    if fixed := request.settings.keys() & {name for row in table.rows for name in row.train}:
        raise PointweaveError(f"{table.name} sets --{min(fixed)} itself")
    dataset = None if request.data is None else open_dataset(request.data, progress=True)
    task = request.settings.get("task")
    if dataset and not task and len(table.columns) > 1:
        task = request.job(dataset, read_recipe(request.recipe, **request.settings)).task()
    if not (benchmarks := [name for name in table.columns if task in (None, _task_of(name))]):
        raise PointweaveError(f"{table.name} is not about {task}")
    return [
        Experiment(table, name, *with_test_split(_by_the_papers(dataset or open_dataset(name, progress=True))), request)
        for name in benchmarks
    ]


def _by_the_papers(dataset: Dataset) -> Dataset:
    return replace(dataset, scores_absent_parts=True)


def sizes_only(table: PaperTable) -> Result:
    benchmark, measures = next(iter(table.columns.items()))
    if not (sizes := [name for name in measures if name in SIZES]):
        raise PointweaveError(f"{table.name} has no sizes, so it needs training")
    lines = [Line(name=row.name, cells={name: _size_cell(row, name) for name in sizes}) for row in table.rows]
    return Result(
        table=table.name, heading=table.heading, data=f"none; sized for {benchmark}", differences=[], lines=lines
    )


def _cell(values: list[float], paper: float | None, measure: str) -> Cell:
    return Cell(values=values, paper=None if paper is None else round(paper * unit_of(measure), 6))


def _size_cell(row: Row, measure: str) -> Cell:
    return _cell([measure_size(row, measure)], row.paper.get(measure), measure)


@dataclass(frozen=True)
class Experiment:
    table: PaperTable
    benchmark: str
    dataset: Dataset
    scored: str  # Which clouds, in words.
    request: Request

    def seconds_left(self) -> float:
        """A run that has begun counts in full."""
        total = 0.0
        counted = set[Path]()
        for row in self.table.rows:
            unscored = [(x, test) for x in self._trials(row) for test in self._tests(row) if not x.known_scores(test)]
            if unscored:
                training, each = self.request.job(self.dataset, unscored[0][0].recipe).estimate()
                folders = {trial.folder for trial, _ in unscored if not trial.is_trained} - counted
                passes = sum(5 if test.get("multi_scale") else 1 / test.get("thinning", 1) for _, test in unscored)
                tests = sum(entry.split == "test" for entry in self.dataset.entries)
                total += len(folders) * training / self.request.devices + passes * tests * each
                counted |= folders
        return total

    def run(self) -> Result:
        for seed in range(self.request.seeds):  # Seed by seed, so that an early stop leaves a whole table.
            for row in self.table.rows:
                for test in self._tests(row):
                    self._scores(self._trials(row)[seed], test)
        lines = [self._line(row) for row in self.table.rows]
        stem = self.request.out / f"{self.table.name}-{self.dataset.name}"
        result = Result(
            table=self.table.name,
            heading=self.table.heading,
            data=f"{self.dataset.name}, scored on {self.scored}",
            differences=self._differences(),
            lines=lines,
            figure=self._draw(Path(f"{stem}.png"), lines),
        )
        with blaming(stem), atomic_path(f"{stem}.json") as temporary:
            temporary.write_text(result.model_dump_json(indent=1), "utf-8")
        return result

    @cached_property
    def _data_digest(self) -> str:
        return self.dataset.digest()

    def _trials(self, row: Row) -> list[Trial]:
        settings = self.request.settings | row.train | {"task": _task_of(self.benchmark)}
        recipe = read_recipe(self.request.recipe or row.recipe(self.benchmark), **settings)
        recipes = (recipe.changed(seed=recipe.seed + number) for number in range(self.request.seeds))
        return [Trial(self.dataset, self._data_digest, one, self.request.out) for one in recipes]

    def _tests(self, row: Row) -> list[dict[str, Any]]:
        return [row.test, *({"thinning": times} for times in _THINNINGS if self.table.figure == "sparsity")]

    def _scores(self, trial: Trial, test: dict[str, Any]) -> Scores:
        return trial.scores(
            test, device=self.request.device, devices=self.request.devices, skip_bad=self.request.skip_bad
        )

    def _points(self) -> list[int]:
        points = load(self._trials(self.table.rows[0])[0].folder, device="cpu").card.preprocessing.points
        return [points // times for times in (1, *_THINNINGS)]

    def _line(self, row: Row) -> Line:
        trials = self._trials(row)
        plain, *thinned = ([self._scores(trial, test) for trial in trials] for test in self._tests(row))
        cells = {
            name: _size_cell(row, name) if name in SIZES else _cell([x[name] for x in plain], row.paper.get(name), name)
            for name in self.table.columns[self.benchmark]
        }
        if thinned:
            sparse = (Cell(values=[x["accuracy"] for x in scores]) for scores in thinned)
            cells = {f"{n} points": cell for n, cell in zip(self._points(), [cells["accuracy"], *sparse], strict=True)}
        published = dict(zip(self.table.categories, row.by_category, strict=True))
        by_category = {
            name: _cell([x["category_miou"][name] for x in plain], published.get(name.casefold()), "class_miou")
            for name in (plain[0]["category_miou"] if published else [])
        }
        return Line(name=row.name, cells=cells, by_category=by_category, runs=[str(x.folder) for x in trials])

    def _differences(self) -> list[str]:
        found = [] if self.dataset.benchmark == self.benchmark else [f"the data is not the official {self.benchmark}"]
        if self.request.recipe:
            found.append(f"the recipe is {self.request.recipe}")
        recipes = [read_recipe(row.recipe(self.benchmark)) for row in self.table.rows]
        for name, value in self.request.settings.items():
            if name not in _HARMLESS and (theirs := {getattr(recipe, name) for recipe in recipes} - {value}):
                found.append(f"{name} is {value}, not {' or '.join(sorted(map(str, theirs)))}")
        return found

    def _draw(self, path: Path, lines: list[Line]) -> str | None:
        if self.table.figure is None:
            return None
        models = {line.name: load(line.runs[0], device=self.request.device) for line in lines}
        if self.table.figure == "sparsity":
            figures.draw_sparsity(path, lines, self._points())
        elif self.table.figure == "networks":
            figures.draw_networks(path, models, self.dataset)
        else:
            figures.draw_errors(path, models[lines[0].name], self.dataset)
        return str(path)
