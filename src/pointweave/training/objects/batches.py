"""The batch of each step. It depends on the seed and the step alone, so a run can resume anywhere."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pointweave import ops
from pointweave.data.samples import Sample
from pointweave.inference.devices import free_memory, seed_device
from pointweave.sampling.augmentation import augment, mix
from pointweave.sampling.imitation import draw_views
from pointweave.sampling.views import to_model_units, with_normals
from pointweave.training.plan import Batch

if TYPE_CHECKING:
    from pointweave.training.objects.plan import ObjectPlan

_MEMORY_SHARE = 0.25  # Of what is free, for all processes of a machine together.


class _Subsets(NamedTuple):
    """Padded to one length, on the device."""

    points: Tensor
    sizes: Tensor
    radii: Tensor
    targets: Tensor
    categories: Tensor | None


class Batches:
    """Data that fits stays on the device. Otherwise each batch is fetched from the cache, with the same result."""

    def __init__(self, plan: "ObjectPlan", rank: int, processes: int) -> None:
        self._plan = plan
        self._rank, self._processes = rank, processes
        settings = plan.card.preprocessing
        self._length = max(sample.subset_size for sample in plan.training)
        self._width = settings.channels + 3 * settings.estimate_normals
        size = len(plan.training) * self._length * (4 * self._width + 8)
        fits = size * (processes if plan.device.type == "cpu" else 1) < _MEMORY_SHARE * free_memory(plan.device)
        self._held = self._fetch(plan.training) if fits else None
        self._epoch = -1
        self._members: tuple[Tensor, ...] = ()  # Of each step in that epoch.

    def draw(self, step: int, points: int) -> Batch:
        plan = self._plan
        epoch, place = divmod(step, plan.steps_per_epoch)
        random = np.random.default_rng([*plan.seeds, step, self._rank])
        seed_device(plan.device, int(random.integers(2**62)))
        if epoch != self._epoch:
            self._epoch = epoch
            self._members = self._shuffle(epoch)
        members = self._members[place][self._rank :: self._processes]
        if self._held:
            subsets = _Subsets(*(None if values is None else values[members] for values in self._held))  # type: ignore[arg-type]
        else:
            subsets = self._fetch([plan.training[i] for i in members.tolist()])
        settings = plan.card.preprocessing
        views, rows, scales, _ = draw_views(subsets.points, subsets.sizes, points, plan.recipe, settings)
        views = augment(views, plan.recipe, settings.has_normals)
        foreign = int(random.integers(points // 2)) if random.random() < plan.recipe.mix else 0
        clouds = to_model_units(mix(views, points - foreign) if foreign else views, subsets.radii * scales, settings)
        share = clouds.new_full((), foreign / points)
        return Batch(clouds, plan.task.sampler.targets_at(subsets.targets, rows), subsets.categories, share)

    def _shuffle(self, epoch: int) -> tuple[Tensor, ...]:
        plan = self._plan
        order = np.random.default_rng([*plan.seeds, epoch]).permutation(len(plan.training))
        if plan.recipe.compile and plan.device.type == "cuda":  # A few come twice, so that one size is compiled.
            order = np.resize(order, len(order) + -len(order) % plan.steps_per_epoch)
        return torch.from_numpy(order).to(plan.device if self._held else "cpu").tensor_split(plan.steps_per_epoch)

    def _fetch(self, samples: list[Sample]) -> _Subsets:
        task, device = self._plan.task, self._plan.device
        sizes, targets = [], []
        points = torch.zeros(len(samples), self._length, self._width)
        for place, sample in zip(points, samples, strict=True):
            subset, labels = self._plan.store.subset(sample)
            with ops.giving_way():
                place[: len(subset)] = with_normals(subset, self._plan.card.preprocessing)
            sizes.append(len(subset))
            targets.append(task.target(sample.entry.group, labels, sample.entry.name))
        padded = pad_sequence(targets, batch_first=True) if targets[0].dim() else torch.stack(targets)
        tensors = points, torch.tensor(sizes), torch.tensor(list(map(self._plan.radius_of, samples))), padded
        categories = task.category_numbers([sample.entry.group for sample in samples], device)
        return _Subsets(*(values.to(device) for values in tensors), categories)  # type: ignore[call-arg]
