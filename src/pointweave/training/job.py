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
from pointweave.data.dataset import Data, open_dataset
from pointweave.errors import PointweaveError
from pointweave.inference.devices import choose_device, explaining_memory, seed_device
from pointweave.models.checkpoint import Checkpoint, read_checkpoint
from pointweave.report.records import Report
from pointweave.terminal import progress_bar, say
from pointweave.training.cost import Timing, epochs_within
from pointweave.training.curves import Curves
from pointweave.training.inheriting import settle_network
from pointweave.training.learner import MEMORY_REMEDY, Learner
from pointweave.training.loop import Loop, lower_bound
from pointweave.training.memory import check_memory
from pointweave.training.messages import describe_epoch
from pointweave.training.plan import Plan
from pointweave.training.planning import Found, make_plan, survey
from pointweave.training.processes import Processes, find_processes
from pointweave.training.run import Run
from pointweave.training.state import Progress, check_same_run, resumed_recipe


@dataclass(frozen=True)
class TrainingJob:
    data: Data
    settings: dict[str, Any]  # Those of a recipe that were asked for.
    device: str | None = None
    skip_bad: bool = False
    progress: bool = True
    temp_dir: Path | None = None

    @contextmanager
    def planned(self, asked: Recipe, processes: Processes, saved: Progress | None = None) -> Iterator[Plan]:
        began = time.monotonic()
        asked, start = settle_network(asked, is_resumed=bool(saved))
        with ExitStack() as stack, explaining_memory(MEMORY_REMEDY), torch.enable_grad(), _own_random(processes.device):
            found = processes.leaders_first(lambda: self._load(asked, start, saved, stack, processes.leads))
            dataset = found.dataset
            if len(set(processes.gather(tuple(dataset.relative_name(one.entry) for one in found.samples)))) > 1:
                raise PointweaveError(f"{dataset.root}: does not hold the same usable files on every machine")
            with _quiet(not processes.leads):
                plan = make_plan(found, start, saved, processes.device, processes.size)
            check_memory(plan, processes.size)
            if asked.time and not asked.epochs:
                epochs = epochs_within(began + 60 * asked.time, plan, processes)
                if not epochs and processes.leads:
                    say(f"Warning: one epoch takes longer than --time {asked.time:g}. Fewer --points would be faster.")
                plan = plan.lasting(max(epochs, 1))
            yield plan

    def _load(
        self, asked: Recipe, start: Checkpoint | None, saved: Progress | None, stack: ExitStack, speaks: bool
    ) -> Found:
        with _quiet(not speaks):
            dataset = open_dataset(self.data, progress=self.progress and speaks)
            found = survey(
                asked,
                dataset,
                start,
                saved.label_ids if saved else None,
                stack,
                self.progress and speaks,
                self.temp_dir,
            )
        if speaks:
            report_bad_files(found.problems, skip=self.skip_bad and bool(found.samples))
        return found

    def task(self) -> str:
        asked = Recipe.of(**self.settings).changed(time=None)
        with self.planned(asked, Processes(choose_device(self.device))) as plan:
            return plan.task.name

    def estimate(self) -> tuple[float, float]:
        """The seconds that training would take, and then scoring one cloud."""
        processes = Processes(choose_device(self.device))
        with self.planned(Recipe.of(**self.settings), processes) as plan:
            timing = Timing(plan, processes)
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
            with self.planned(asked, processes, saved) as plan:
                fresh = Progress(recipe=plan.card.recipe, steps_per_epoch=plan.steps_per_epoch, **plan.facts())
                check_same_run(progress := saved or fresh, fresh)
                if progress.format_version == 1 and not progress.finished:
                    _renew(progress, fresh, plan, processes, run)
                if not progress.finished:
                    self._fit(plan, processes, run, progress, tensors, curves)
                elif self.progress and processes.leads:
                    say(f"{out}: this run has finished already.")
                best = processes.by_leader(lambda: read_checkpoint(run.model))
                best.network.to(plan.device)
                if not progress.finished:
                    report = _report(best, plan, processes, progress)
                    processes.by_leader(lambda: run.finish(progress, report))
                return best

    def _fit(
        self,
        plan: Plan,
        processes: Processes,
        run: Run,
        progress: Progress,
        tensors: dict[str, Tensor],
        curves: Curves | None,
    ) -> None:
        speaks = self.progress and processes.leads
        if speaks:
            say(plan.describe())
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

            Loop(plan, processes, run, learner, progress).run(lambda: bar.advance(steps), after_epoch)


def _quiet(is_quiet: bool) -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore") if is_quiet else nullcontext()


def _renew(progress: Progress, fresh: Progress, plan: Plan, processes: Processes, run: Run) -> None:
    """A run of format 1 scored its model by other rules. Later epochs are measured against it by today's."""
    progress.format_version, progress.recipe = FORMAT_VERSION, fresh.recipe
    if progress.best:
        model = processes.by_leader(lambda: read_checkpoint(run.model))
        scores = replace(plan, card=model.card).validate(model.network.to(plan.device), processes).scores
        progress.best = progress.best[0], lower_bound(scores, plan.task)


def _own_random(device: torch.device) -> AbstractContextManager[None]:
    """Training should not move the caller's random numbers."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def _report(best: Checkpoint, plan: Plan, processes: Processes, progress: Progress) -> Report:
    scores, _, worst, files = plan.validate(best.network, processes, best.card.temperature, draw=True)
    dataset = plan.dataset
    held = "areas" if plan.task.name == "scene" else "clouds"
    worst = [replace(case, name=os.path.relpath(case.name, dataset.root)) for case in worst]
    files = [replace(row, file=os.path.relpath(row.file, dataset.root)) for row in files]
    source = f"The validation {held}, which chose the checkpoint" if scores else f"No {held} were held out"
    return Report(dataset.name, best.card, source, scores, progress.history, worst, files)
