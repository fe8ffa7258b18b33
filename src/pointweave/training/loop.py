"""The training loop: steps, validation, and saving at the right moments."""

import time
from collections.abc import Callable
from functools import cache
from statistics import fmean

import torch

from pointweave import ops
from pointweave.config import ModelCard
from pointweave.config.terms import Scores
from pointweave.errors import PointweaveError
from pointweave.models.checkpoint import Checkpoint
from pointweave.tasks import Task
from pointweave.terminal import say
from pointweave.training.learner import Learner
from pointweave.training.plan import Plan
from pointweave.training.processes import Processes
from pointweave.training.run import Run
from pointweave.training.schedule import rate_factor
from pointweave.training.signals import handling_stops, stop
from pointweave.training.state import Progress

_SAVING_SHARE = 0.01  # Of the time, at most, goes into saving the state.
_SAVING_INTERVAL = 30.0  # Seconds, at least.


def lower_bound(scores: Scores, task: Task) -> float:
    """The least that the mean of the headline scores may truly be."""
    return fmean(scores.get(f"{name}_interval", [0])[0] for name in task.headlines)


class Loop:
    """Leaves in the run the latest checkpoint that is not clearly worse, on validation data, than an earlier one.

    The best score would often be luck where validation clouds are few, and later epochs have learnt more.
    """

    def __init__(self, plan: Plan, processes: Processes, run: Run, learner: Learner, progress: Progress) -> None:
        self._plan, self._processes = plan, processes
        self._run, self._learner, self._progress = run, learner, progress
        self._start = progress.model_copy(update={"history": []})
        self._batches = plan.batches(processes.rank, processes.size)
        self._familiarity = cache(plan.familiarity)
        self._loss = torch.tensor(progress.loss, device=plan.device)
        self._signal = 0
        self._save_at = time.monotonic() + _SAVING_INTERVAL
        self._began = time.monotonic() - progress.seconds

    def run(self, after_step: Callable[[], None], after_epoch: Callable[[bool], None]) -> None:
        plan, progress = self._plan, self._progress
        with handling_stops(lambda number: setattr(self, "_signal", number)):
            while progress.step < plan.steps:
                epoch = progress.step // plan.steps_per_epoch + 1
                with ops.giving_way():
                    batch = self._batches.draw(progress.step, plan.points_in(epoch))
                    self._loss += self._learner.step(batch, progress.step)
                progress.step += 1
                after_step()
                if progress.step == epoch * plan.steps_per_epoch:
                    after_epoch(self._end_epoch(epoch))
                self._save_if_due(epoch)

    def _save_if_due(self, epoch: int) -> None:
        signals, due = zip(*self._processes.gather((self._signal, time.monotonic() > self._save_at)), strict=True)
        if any(signals) or due[0]:
            self._progress.loss = self._checked_loss(epoch)
            began = time.monotonic()
            self._progress.seconds = began - self._began
            self._processes.by_leader(lambda: self._run.save_state(self._progress, self._learner.state()))
            self._save_at = began + max((time.monotonic() - began) / _SAVING_SHARE, _SAVING_INTERVAL)
        if any(signals):
            if self._processes.leads:
                say(f"Saved in epoch {epoch} of {self._plan.recipe.epochs}. Give --resume to go on.")
            raise stop(max(signals))

    def _checked_loss(self, epoch: int) -> float:
        tensors = self._loss, *self._learner.result.state_dict().values()
        is_sound = bool(torch.stack([values.isfinite().all() for values in tensors]).all())
        if not all(self._processes.gather(is_sound)):
            remedy = "lower --learning-rate"
            if self._plan.recipe.precision == "fp16":
                remedy += ", or give --precision fp32"
            raise PointweaveError(
                f"training diverged in epoch {epoch}, and any checkpoint from before is kept; {remedy}"
            )
        return float(self._loss)

    def _end_epoch(self, epoch: int) -> bool:
        """Whether it gave a new checkpoint."""
        plan, history = self._plan, self._progress.history
        loss = fmean(self._processes.gather(self._checked_loss(epoch))) / plan.steps_per_epoch
        self._loss.zero_()
        scores, is_best = self._validate(epoch) if plan.validates_after(epoch) else ({}, False)
        seconds = round(time.monotonic() - self._began, 2)
        rate = plan.recipe.learning_rate * rate_factor(plan.recipe, self._progress.step - 1, plan.steps)
        schedule = {"learning_rate": rate, "points": plan.points_in(epoch), "seconds": seconds}
        history.append({"epoch": epoch, "loss": loss, **scores, **schedule})
        if plan.validates_after(epoch):
            self._processes.by_leader(lambda: self._run.save_history(history))
        return is_best

    def _validate(self, epoch: int) -> tuple[dict[str, float], bool]:
        plan = self._plan.at(epoch)
        network = self._learner.result
        self._processes.align(network)
        scores, temperature, *_ = plan.validate(network, self._processes)
        scores.pop("calibration_error", None)  # It is of the network before calibration.
        headlines = {f"val_{name}": scores[name] for name in plan.task.headlines if scores}
        points = plan.card.preprocessing.points
        bar = self._progress.best or (0, 0)
        if is_best := (points, fmean(headlines.values() or [0])) >= bar:  # More points always win.
            card = plan.card.changed(temperature=temperature, scores={"epoch": epoch, "validation": scores})
            self._processes.by_leader(lambda: self._save_model(card))
            self._progress.best = max(bar, (points, lower_bound(scores, plan.task)))
        return headlines, is_best

    def _save_model(self, card: ModelCard) -> None:
        checkpoint = Checkpoint(card, self._learner.result, *self._plan.fingerprints(), self._familiarity())
        self._run.save_model(checkpoint, self._start)
