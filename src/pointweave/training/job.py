"""A run from start to end, as each of its processes goes through it."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointweave.checkpoint import Checkpoint, read_checkpoint
from pointweave.config import Recipe
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import Data, Dataset, open_dataset
from pointweave.data.samples import Sample, Store
from pointweave.devices import choose_device, explaining_memory, seed_device
from pointweave.errors import PointweaveError
from pointweave.io.failures import warn
from pointweave.report.records import Report
from pointweave.terminal import progress_bar, say, track
from pointweave.training.cost import Pace, check_memory, epochs_within
from pointweave.training.curves import Curves
from pointweave.training.learner import MEMORY_REMEDY, Learner
from pointweave.training.loop import Loop
from pointweave.training.messages import describe, describe_epoch
from pointweave.training.plan import Plan, fit_to, make_plan, reading_settings
from pointweave.training.run import Run
from pointweave.training.start import settle_network
from pointweave.training.state import Progress, check_same_run, checksums, resumed_recipe
from pointweave.training.team import Team, find_team
from pointweave.training.validation import validate


class _Loaded(NamedTuple):
    dataset: Dataset
    store: Store
    samples: list[Sample]


@dataclass(frozen=True)
class TrainingJob:
    data: Data
    settings: dict[str, Any]  # Those of a recipe that were asked for.
    device: str | None = None
    skip_bad: bool = False
    progress: bool = True

    @contextmanager
    def planned(self, asked: Recipe, team: Team) -> Iterator[tuple[Plan, Dataset, Store]]:
        began, (asked, start) = time.monotonic(), settle_network(asked)
        with ExitStack() as stack, explaining_memory(MEMORY_REMEDY), torch.enable_grad(), _own_random(team.device):
            dataset, store, samples = team.leaders_first(lambda: self._load(asked, stack, team.leads))
            if len(set(team.gather(tuple(dataset.relative_name(sample.entry) for sample in samples)))) > 1:
                raise PointweaveError(f"{dataset.root}: does not hold the same usable files on every machine")
            plan = make_plan(fit_to(asked, dataset), samples, dataset, start, team.device, team.size)
            check_memory(plan, store, team.size)
            if asked.time and not asked.epochs:
                epochs = epochs_within(began + 60 * asked.time, plan, store, team)
                if not epochs and team.leads:
                    say(f"Warning: one epoch takes longer than --time {asked.time:g}. Fewer --points would be faster.")
                plan = plan.lasting(max(epochs, 1))
            yield plan, dataset, store

    def _load(self, asked: Recipe, stack: ExitStack, speaks: bool) -> _Loaded:
        with nullcontext() if speaks else warnings.catch_warnings(action="ignore"):
            dataset = open_dataset(self.data, progress=self.progress and speaks)
            entries, recipe = [entry for entry in dataset.entries if entry.split != "test"], fit_to(asked, dataset)
            if all(entry.split == "val" for entry in entries):
                raise PointweaveError(f"{dataset.root}: has no training files, only validation or test ones")
            if dataset.up not in (None, recipe.up):
                warn(dataset.root, f"this release has {dataset.up} up, so eval will need --up {recipe.up} too")
            first_rows = recipe.points if recipe.first_rows else None
            store = stack.enter_context(Store(dataset, reading_settings(recipe), recipe.label, first_rows))
            samples, problems = store.load(track(entries, "Reading", self.progress and speaks))
        if speaks:
            report_bad_files(problems, skip=self.skip_bad and bool(samples))
        return _Loaded(dataset, store, samples)

    def task(self) -> str:
        asked = Recipe.of(**self.settings).changed(time=None)
        with self.planned(asked, Team(choose_device(self.device))) as (plan, _, _):
            return plan.task.name

    def estimate(self) -> tuple[float, float]:
        """The seconds that training would take, and then scoring one cloud."""
        team = Team(choose_device(self.device))
        with self.planned(Recipe.of(**self.settings), team) as (plan, _, store):
            pace = Pace(plan, store, team)
            return pace.seconds(plan.epochs), pace.scoring

    def train(self, out: str, *, resume: bool, overwrite: bool, tensorboard: bool) -> Checkpoint:
        """Every process gets the result, though it may not see the run folder."""
        team, run, asked = find_team(self.device), Run(Path(out)), Recipe.of(**self.settings)
        curves = Curves(run.folder) if tensorboard and team.leads else None
        with closing(run), closing(curves) if curves else nullcontext(), team.explaining_loss():
            saved = team.by_leader(lambda: run.claim(resume=resume, overwrite=overwrite))
            with self.planned(resumed_recipe(asked, saved[0]) if saved else asked, team) as (plan, dataset, store):
                files = team.by_leader(lambda: checksums(plan.training + plan.validation, dataset, store))
                fresh = Progress(recipe=plan.card.recipe, files=files, steps_per_epoch=plan.steps_per_epoch)
                progress, tensors = saved or (fresh, {})
                check_same_run(progress, fresh)
                if not progress.finished:
                    self._fit(plan, store, team, run, progress, tensors, curves)
                elif self.progress and team.leads:
                    say(f"{out}: this run has finished already.")
                best = team.by_leader(lambda: read_checkpoint(run.model))
                best.network.to(plan.device)
                if not progress.finished:
                    report = _report(best, plan, store, team, progress, dataset)
                    team.by_leader(lambda: run.finish(progress, report))
                return best

    def _fit(
        self,
        plan: Plan,
        store: Store,
        team: Team,
        run: Run,
        progress: Progress,
        tensors: dict[str, Tensor],
        curves: Curves | None,
    ) -> None:
        speaks = self.progress and team.leads
        if speaks:
            say(describe(plan, team.size))
            if progress.step:
                say(f"Resuming after step {progress.step:,} of {plan.steps:,}.")
        seed_device(torch.device("cpu"), plan.recipe.seed)
        with progress_bar(speaks) as bar:
            learner = Learner(plan, team.share)
            if tensors:
                learner.restore(tensors)
                tensors.clear()
            steps = bar.add_task("Training", total=plan.steps, completed=progress.step)

            def after_epoch(is_best: bool) -> None:
                if curves:
                    curves.add(progress.history[-1])
                if speaks and plan.validates_after(len(progress.history)):
                    say(describe_epoch(plan, progress.history, is_best))

            Loop(plan, store, team, run, learner, progress).run(lambda: bar.advance(steps), after_epoch)


def _own_random(device: torch.device) -> AbstractContextManager[None]:
    """Training should not move the caller's random numbers."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def _report(best: Checkpoint, plan: Plan, store: Store, team: Team, progress: Progress, dataset: Dataset) -> Report:
    scores, _, worst = validate(best.network, plan, store, team, best.card.temperature)
    worst = [replace(case, name=os.path.relpath(case.name, dataset.root)) for case in worst]
    source = "The validation clouds, which chose the checkpoint" if scores else "No clouds were held out"
    return Report(dataset.name, best.card, source, scores, progress.history, worst)
