"""One epoch's batches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointweave.data.augmentation import augment
from pointweave.data.preprocessing import to_model_units, view_rows
from pointweave.data.samples import Sample, Store
from pointweave.training.plan import Plan


class Batch(NamedTuple):
    clouds: Tensor
    targets: Tensor
    categories: Tensor | None


def batches(plan: Plan, store: Store, epoch: int) -> Iterator[Batch]:
    """They depend on the seed and the epoch alone."""
    seed = np.random.SeedSequence([plan.recipe.seed, epoch]).generate_state(1)[0]
    random = torch.Generator().manual_seed(int(seed))
    for members in torch.randperm(len(plan.training), generator=random).tensor_split(plan.steps_per_epoch):
        yield _draw([plan.training[i] for i in members.tolist()], plan, store, random)


def _draw(samples: list[Sample], plan: Plan, store: Store, random: torch.Generator) -> Batch:
    settings, views, targets = plan.card.preprocessing, [], []
    for sample in samples:
        pool, labels = store.pool(sample)
        rows = torch.randperm(len(pool), generator=random)[view_rows(len(pool), settings.points)[0]]
        views.append(pool[rows])
        targets.append(
            plan.task.target(sample.entry.group, labels._replace(codes=labels.codes[rows]), sample.entry.path)
        )
    radii = torch.tensor([sample.radius for sample in samples])
    clouds = to_model_units(augment(torch.stack(views), plan.recipe, random), radii, settings)
    categories = plan.task.category_numbers([sample.entry.group for sample in samples], plan.device)
    return Batch(clouds.to(plan.device), torch.stack(targets).to(plan.device), categories)
