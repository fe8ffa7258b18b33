"""One step of training, and all that it changes."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from pointweave.errors import PointweaveError, blaming
from pointweave.inference.devices import autocast, explaining_memory
from pointweave.layers.dense import Dropout
from pointweave.layers.norm import Norm
from pointweave.models.network import Heads, heads_of
from pointweave.training.optimizer import make_optimizers
from pointweave.training.plan import Batch, Plan
from pointweave.training.replay import Replay
from pointweave.training.schedule import rate_factor
from pointweave.training.small_batches import FEWEST_CLOUDS, keep_recent_rows

MEMORY_REMEDY = "lower --batch-size or --points"


def _compiled(heads: Callable[..., Heads]) -> Callable[..., Heads]:
    compiled = explaining_memory(MEMORY_REMEDY)(torch.compile(heads, dynamic=False))
    return blaming("--compile failed, so train without it", RuntimeError)(compiled)


class _Objective(nn.Module):
    """The mean of the heads' losses. It is the module that processes share."""

    def __init__(self, network: nn.Module, plan: Plan) -> None:
        super().__init__()
        self.network, self.plan = network, plan
        self._heads = _compiled(heads_of) if plan.recipe.compile else heads_of

    def forward(self, batch: Batch) -> Tensor:
        task, recipe = self.plan.task, self.plan.recipe
        with autocast(self.plan.device, recipe.precision):
            heads = self._heads(self.network, batch.clouds, batch.categories)
        if (found := heads.logits[0].shape) != (wanted := (*batch.targets.shape, task.size)):
            name = self.plan.card.network
            raise PointweaveError(f"{name} gives logits of shape {tuple(found)}, but {task.name} needs {wanted}")

        def loss(targets: Tensor) -> Tensor:
            given = targets, batch.categories, recipe.label_smoothing, recipe.balance
            return torch.stack([task.loss(logits, *given) for logits in heads.logits]).mean()

        own = loss(batch.targets)
        return (own.lerp(loss(batch.targets.roll(1)), batch.foreign) if recipe.mix else own) + heads.penalty


class Learner:
    def __init__(self, plan: Plan, share: Callable[[nn.Module], nn.Module] = lambda module: module) -> None:
        self._plan = plan
        self._network = plan.first_network().train()
        self._objective = share(objective := _Objective(self._network, plan))
        self._average = deepcopy(self._network) if plan.recipe.average else None
        self._averages, self._latest = _floats_of(self.result), _floats_of(self._network)
        is_small = plan.recipe.batch_size < FEWEST_CLOUDS * plan.processes
        self._recent = keep_recent_rows(self._network, plan.task.per_point) if is_small else []
        self._optimizers = make_optimizers(self._network, plan.recipe)
        self._peaks = [group["lr"] for group in self._groups()]
        self._scaler = torch.GradScaler(plan.device.type, enabled=plan.recipe.precision == "fp16")
        # What the schedule changes is held in tensors, so that a compiled or recorded step follows it.
        self._momentum = torch.ones((), device=plan.device)
        for layer in self._network.modules():
            if isinstance(layer, Norm):
                layer.momentum = self._momentum
            elif isinstance(layer, Dropout):
                layer.share = plan.recipe.dropout
        kinds = () if plan.recipe.compile else (nn.BatchNorm1d, nn.BatchNorm2d)  # Each new value would compile again.
        self._torch_norms = [x for x in self._network.modules() if isinstance(x, kinds) and x.momentum == 0.1]
        self._norms = [x for x in self._network.modules() if isinstance(x, Norm | nn.BatchNorm1d | nn.BatchNorm2d)]
        is_alone = self._objective is objective
        is_replayed = plan.recipe.compile and plan.device.type == "cuda" and is_alone and not plan.recipe.fixed_norms
        self._replay = Replay(plan.device) if is_replayed else None
        if self._replay:
            for group in self._groups():
                group["lr"] = torch.zeros((), device=plan.device)

    @property
    def result(self) -> nn.Module:
        """The network that would be saved now."""
        return self._network if self._average is None else self._average

    def step(self, batch: Batch, step: int) -> Tensor:
        """Returns the loss, on the device: nothing here waits for it."""
        self._schedule(step)
        loss = self._replay.run(self._update, batch) if self._replay else self._update(batch)
        if self._average is not None:
            span = max(self._plan.recipe.average * (step + 1), 1)  # It lengthens, so that the start is soon forgotten.
            get_ema_multi_avg_fn(1 - 1 / span)(self._averages, self._latest, None)
        return loss

    def _update(self, batch: Batch) -> Tensor:
        recipe = self._plan.recipe
        loss = self._objective(batch)
        self._scaler.scale(loss).backward()
        if self._scaler.is_enabled():
            self._share_overflow()
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        if recipe.clip:
            nn.utils.clip_grad_norm_(self._network.parameters(), recipe.clip)
        fused, *others = self._optimizers
        for group in fused.param_groups:  # Torch wants this said while a graph is recorded, and warns of it otherwise.
            group["capturable"] = loss.is_cuda and torch.cuda.is_current_stream_capturing()
        self._scaler.step(fused)  # It skips an overflow on the device. For the others, the scaler would wait.
        for optimizer in others:
            optimizer.step()
        self._scaler.update()
        self._network.zero_grad()
        return loss.detach()

    def _share_overflow(self) -> None:
        """The scaler judges each optimiser by its own gradients. So an overflow in any is made the first one's too."""
        grads = [weight.grad for group in self._groups() for weight in group["params"] if weight.grad is not None]
        grads[0].add_(0 * nn.utils.get_total_norm(grads, torch.inf))

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _schedule(self, step: int) -> None:
        if not self._network.training:
            self._network.train()
        if step >= (1 - self._plan.recipe.fixed_norms) * self._plan.steps:
            for layer in self._norms:
                layer.eval()
        for group, peak in zip(self._groups(), self._peaks, strict=True):
            rate = peak * rate_factor(self._plan.recipe, step, self._plan.steps)
            group["lr"] = group["lr"].fill_(rate) if self._replay else rate
        # A plain mean at first, so that a short run's batch norms hold no trace of their arbitrary start.
        self._momentum.fill_(momentum := max(1 / (step + 1), 0.1))
        for layer in self._torch_norms:
            layer.momentum = momentum

    def state(self) -> dict[str, Tensor]:
        parts = {
            "network": self._network.state_dict(),
            "average": {} if self._average is None else self._average.state_dict(),
        }
        parts["recent"] = {str(number): recent.rows for number, recent in enumerate(self._recent)}
        parts["scaler"] = {name: torch.tensor(x, dtype=torch.float64) for name, x in self._scaler.state_dict().items()}
        for number, optimizer in enumerate(self._optimizers):
            of_weights = optimizer.state_dict()["state"].items()
            parts[f"optimizer{number}"] = {f"{i}.{name}": x for i, own in of_weights for name, x in own.items()}
        return {f"{part}.{name}": x for part, tensors in parts.items() for name, x in tensors.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        parts = _nested(state)
        self._network.load_state_dict(parts["network"])
        if self._average is not None:
            self._average.load_state_dict(parts["average"])
        for recent, (_, rows) in zip(self._recent, sorted(parts["recent"].items()), strict=False):
            recent.rows.copy_(rows)
        counts = "growth_interval", "_growth_tracker"
        self._scaler.load_state_dict(
            {name: (int if name in counts else float)(x) for name, x in parts["scaler"].items()}
        )
        for number, optimizer in enumerate(self._optimizers):
            of_weights = {int(i): own for i, own in _nested(parts[f"optimizer{number}"]).items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": of_weights})


def _floats_of(network: nn.Module) -> list[Tensor]:
    return [values for values in network.state_dict().values() if values.is_floating_point()]


def _nested(tensors: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """Grouped by what stands before each name's first dot."""
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, values in tensors.items():
        first, rest = name.split(".", 1)
        groups[first][rest] = values
    return groups
