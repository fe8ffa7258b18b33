"""The training loop."""

import math
import time
from collections.abc import Callable
from statistics import fmean

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from pointweave import metrics
from pointweave.checkpoint import Checkpoint, build_network
from pointweave.config import Scores
from pointweave.data.samples import Sample, Store
from pointweave.data.splits import fingerprints_of
from pointweave.devices import autocast
from pointweave.errors import PointweaveError
from pointweave.layers.norm import Norm
from pointweave.models import Network
from pointweave.prediction import Job, Predictor
from pointweave.terminal import duration, progress_bar, say
from pointweave.training.batches import Batch, batches
from pointweave.training.optimizer import make_optimizer, rate_factor
from pointweave.training.plan import Plan
from pointweave.training.run import Run

_CLIP_NORM = 5.0
_MOST_VALIDATIONS = 30  # On a small set with many epochs, more would cost time and only add chances for luck.


class _Objective(nn.Module):
    """The mean of the heads' losses. It is the module that Accelerate wraps."""

    def __init__(self, network: Network, plan: Plan) -> None:
        super().__init__()
        self.network, self.plan = network, plan

    def forward(self, batch: Batch) -> Tensor:
        task, recipe = self.plan.task, self.plan.recipe
        # Accelerate's own precision is global to the process, and could not differ between two runs.
        with autocast(self.plan.device, recipe.precision):
            heads = self.network.heads(batch.clouds, batch.categories)
        return (
            torch.stack(
                [task.loss(x, batch.targets, batch.categories, recipe.label_smoothing) for x in heads.logits]
            ).mean()
            + heads.penalty
        )


def _validate(network: Network, plan: Plan, store: Store) -> Scores:
    def job(sample: Sample) -> Job[Tensor]:
        (pool, labels), entry = store.pool(sample), sample.entry
        category = plan.task.choose_category(None, entry.group, entry.path)
        return Job(pool, sample.radius, category, plan.task.target(entry.group, labels, entry.path))

    answers = Predictor(network.eval(), plan.task, plan.card.preprocessing).run(map(job, plan.validation))
    return plan.task.score([metrics.tally(job.subject, found.argmax(-1), job.category) for job, found in answers])


class _Trainer:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store, self.steps = plan, store, plan.epochs * plan.steps_per_epoch
        self.accelerator = Accelerator(device_placement=False)
        if self.accelerator.num_processes > 1:
            raise PointweaveError("training runs in one process: start it without torchrun or accelerate launch")
        self.network = build_network(plan.card).to(plan.device)
        optimizer = make_optimizer(self.network, plan.recipe)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, self.steps))
        self.objective, self.optimizer = self.accelerator.prepare(_Objective(self.network, plan), optimizer)

    def _set_momentum(self) -> None:
        """A plain mean at first, so that a short run's batch norms hold no trace of their arbitrary start."""
        for layer in self.network.modules():
            if isinstance(layer, Norm):
                layer.momentum = max(1 / (self.schedule.last_epoch + 1), 0.1)

    def train_epoch(self, epoch: int, after_step: Callable[[], None]) -> float:
        self.objective.train()
        losses = []
        for batch in batches(self.plan, self.store, epoch):
            self._set_momentum()
            loss = self.objective(batch)
            self.accelerator.backward(loss)
            self.accelerator.clip_grad_norm_(self.network.parameters(), _CLIP_NORM)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.schedule.step()
            losses.append(loss.detach())
            after_step()
        mean = torch.stack(losses).mean()
        if not all(values.isfinite().all() for values in (mean, *self.network.state_dict().values())):
            raise PointweaveError(
                f"training diverged in epoch {epoch}, and any checkpoint from before is kept; lower --learning-rate"
            )
        return float(mean)


def fit(plan: Plan, store: Store, run: Run, progress: bool) -> None:
    """Train, and leave in the run the checkpoint that did best on validation data: the later, among equals."""
    prints = fingerprints_of(plan.training), fingerprints_of(plan.validation)
    interval = math.ceil(plan.epochs / _MOST_VALIDATIONS)
    gpus = [plan.device] if plan.device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.enable_grad(), progress_bar(progress) as bar:
        torch.manual_seed(plan.recipe.seed)
        trainer, best, ends = _Trainer(plan, store), -math.inf, [time.perf_counter()]
        steps = bar.add_task("Training", total=trainer.steps)
        for epoch in range(1, plan.epochs + 1):
            row = {"epoch": epoch, "loss": trainer.train_epoch(epoch, lambda: bar.advance(steps))}
            ends.append(time.perf_counter())
            if (plan.epochs - epoch) % interval == 0:
                scores = _validate(trainer.network, plan, store) if plan.validation else {}
                headlines = {name: scores[name] for name in plan.task.headlines if scores}
                row |= {f"val_{name}": score for name, score in headlines.items()}
                merit = fmean(headlines.values() or [0])
                if is_best := merit >= best:
                    best, card = merit, plan.card.changed(scores={"epoch": epoch, "validation": scores})
                    run.save(Checkpoint(card, trainer.network, *prints))
                if progress:
                    timed = ends[min(epoch - 1, 1) :]  # The first epoch may have had to compile.
                    left = (timed[-1] - timed[0]) / (len(timed) - 1) * (plan.epochs - epoch)
                    say(_describe_epoch(row, plan.epochs, is_best, left))
            run.log(row | {"seconds": round(ends[-1] - ends[0], 1)})


def _describe_epoch(row: dict[str, float], epochs: int, is_best: bool, left: float) -> str:
    figures = "  ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in list(row.items())[1:3])
    ending = f"{'saved' if is_best else '':5}  {duration(left) + ' left' if left else ''}"
    return f"epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  {figures}  {ending}".rstrip()
