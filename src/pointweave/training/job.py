"""A run from start to end, as each of its processes goes through it."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pointweave.config import Recipe
from pointweave.config.terms import FORMAT_VERSION
from pointweave.data.bad_files import report_bad_files
from pointweave.data.dataset import Data, Dataset, open_dataset
from pointweave.data.samples import Store
from pointweave.errors import PointweaveError
from pointweave.inference.devices import choose_device, explaining_memory, seed_device
from pointweave.models.checkpoint import Checkpoint, read_checkpoint
from pointweave.report.records import Report
from pointweave.terminal import progress_bar, say
from pointweave.training.cost import Timing, check_memory, epochs_within
from pointweave.training.curves import Curves
from pointweave.training.dividing import learnt_by
from pointweave.training.format_1 import migrate
from pointweave.training.inheriting import settle_network
from pointweave.training.learner import MEMORY_REMEDY, Learner
from pointweave.training.loop import Loop
from pointweave.training.messages import describe, describe_epoch
from pointweave.training.plan import Plan, make_plan
from pointweave.training.processes import Processes, find_processes
from pointweave.training.run import Run
from pointweave.training.state import Progress, check_same_run, resumed_recipe
from pointweave.training.survey import Survey, survey
from pointweave.training.validation import lower_bound, validate


@dataclass(frozen=True)
class TrainingJob:
    data: Data
    settings: dict[str, Any]  # Those of a recipe that were asked for.
    device: str | None = None
    skip_bad: bool = False
    progress: bool = True

    @contextmanager
    def planned(
        self, asked: Recipe, processes: Processes, saved: Progress | None = None
    ) -> Iterator[tuple[Plan, Dataset, Store]]:
        began = time.monotonic()
        asked, start = settle_network(asked)
        with ExitStack() as stack, explaining_memory(MEMORY_REMEDY), torch.enable_grad(), _own_random(processes.device):
            found = processes.leaders_first(lambda: self._load(asked, start, saved, stack, processes.leads))
            dataset, store, samples = found.dataset, found.store, found.samples
            if len(set(processes.gather(tuple(dataset.relative_name(sample.entry) for sample in samples)))) > 1:
                raise PointweaveError(f"{dataset.root}: does not hold the same usable files on every machine")
            if saved and saved.format_version == 1:
                migrate(saved, found.recipe, samples, dataset, learnt_by(start))
            with _quiet(not processes.leads):
                plan = make_plan(found, start, saved.held_out if saved else None, processes.device, processes.size)
            check_memory(plan, store, processes.size)
            if asked.time and not asked.epochs:
                epochs = epochs_within(began + 60 * asked.time, plan, store, processes)
                if not epochs and processes.leads:
                    say(f"Warning: one epoch takes longer than --time {asked.time:g}. Fewer --points would be faster.")
                plan = plan.lasting(max(epochs, 1))
            yield plan, dataset, store

    def _load(
        self, asked: Recipe, start: Checkpoint | None, saved: Progress | None, stack: ExitStack, speaks: bool
    ) -> Survey:
        with _quiet(not speaks):
            dataset = open_dataset(self.data, progress=self.progress and speaks)
            found = survey(asked, dataset, start, saved.label_ids if saved else None, stack, self.progress and speaks)
        if speaks:
            report_bad_files(found.problems, skip=self.skip_bad and bool(found.samples))
        return found

    def task(self) -> str:
        asked = Recipe.of(**self.settings).changed(time=None)
        with self.planned(asked, Processes(choose_device(self.device))) as (plan, _, _):
            return plan.task.name

    def estimate(self) -> tuple[float, float]:
        """The seconds that training would take, and then scoring one cloud."""
        processes = Processes(choose_device(self.device))
        with self.planned(Recipe.of(**self.settings), processes) as (plan, _, store):
            timing = Timing(plan, store, processes)
            return timing.seconds(plan.recipe.epochs), timing.scoring

    def train(self, out: str, *, resume: bool, overwrite: bool, tensorboard: bool) -> Checkpoint:
        """Every process gets the result, though it may not see the run folder."""
        processes = find_processes(self.device)
        run = Run(Path(out))
        asked = Recipe.of(**self.settings)
        curves = Curves(run.folder) if tensorboard and processes.leads else None
        with closing(run), closing(curves) if curves else nullcontext(), processes.explaining_loss():
            saved, tensors = processes.by_leader(lambda: run.claim(resume=resume, overwrite=overwrite))
            asked = resumed_recipe(asked, saved) if saved else asked
            with self.planned(asked, processes, saved) as (plan, dataset, store):
                fresh = _fresh_progress(plan, dataset, store)
                check_same_run(progress := saved or fresh, fresh)
                if progress.format_version == 1 and not progress.finished:
                    _renew(progress, fresh, plan, store, processes, run)
                if not progress.finished:
                    self._fit(plan, store, processes, run, progress, tensors, curves)
                elif self.progress and processes.leads:
                    say(f"{out}: this run has finished already.")
                best = processes.by_leader(lambda: read_checkpoint(run.model))
                best.network.to(plan.device)
                if not progress.finished:
                    report = _report(best, plan, store, processes, progress, dataset)
                    processes.by_leader(lambda: run.finish(progress, report))
                return best

    def _fit(
        self,
        plan: Plan,
        store: Store,
        processes: Processes,
        run: Run,
        progress: Progress,
        tensors: dict[str, Tensor],
        curves: Curves | None,
    ) -> None:
        speaks = self.progress and processes.leads
        if speaks:
            say(describe(plan, processes.size))
            if progress.step:
                say(f"Resuming after step {progress.step:,} of {plan.steps:,}.")
        seed_device(torch.device("cpu"), plan.recipe.seed)
        with progress_bar(speaks) as bar:
            learner = Learner(plan, processes.share)
            if tensors:
                learner.restore(tensors)
                tensors.clear()
            steps = bar.add_task("Training", total=plan.steps, completed=progress.step)

            def after_epoch(is_best: bool) -> None:
                if curves:
                    curves.add(progress.history[-1])
                if speaks and plan.validates_after(len(progress.history)):
                    say(describe_epoch(plan, progress.history, is_best))

            Loop(plan, store, processes, run, learner, progress).run(lambda: bar.advance(steps), after_epoch)


def _quiet(is_quiet: bool) -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore") if is_quiet else nullcontext()


def _fresh_progress(plan: Plan, dataset: Dataset, store: Store) -> Progress:
    return Progress(
        recipe=plan.card.recipe,
        files={dataset.relative_name(sample.entry): sample.checksum for sample in plan.training + plan.validation},
        held_out=[dataset.relative_name(sample.entry) for sample in plan.validation],
        label_ids=store.settings.model_dump(include={"las_classes", "aliases"}),
        steps_per_epoch=plan.steps_per_epoch,
    )


def _renew(progress: Progress, fresh: Progress, plan: Plan, store: Store, processes: Processes, run: Run) -> None:
    """A run of format 1 scored its model by other rules. Later epochs are measured against it by today's."""
    progress.format_version, progress.recipe = FORMAT_VERSION, fresh.recipe
    if progress.best:
        model = processes.by_leader(lambda: read_checkpoint(run.model))
        scores = validate(model.network.to(plan.device), replace(plan, card=model.card), store, processes).scores
        progress.best = progress.best[0], lower_bound(scores, plan.task)


def _own_random(device: torch.device) -> AbstractContextManager[None]:
    """Training should not move the caller's random numbers."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def _report(
    best: Checkpoint, plan: Plan, store: Store, processes: Processes, progress: Progress, dataset: Dataset
) -> Report:
    scores, _, worst, files = validate(best.network, plan, store, processes, best.card.temperature)
    worst = [replace(case, name=os.path.relpath(case.name, dataset.root)) for case in worst]
    files = [replace(row, file=os.path.relpath(row.file, dataset.root)) for row in files]
    source = "The validation clouds, which chose the checkpoint" if scores else "No clouds were held out"
    return Report(dataset.name, best.card, source, scores, progress.history, worst, files)
