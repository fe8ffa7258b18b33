"""Fitting a classifier's familiarity: to views such as it learns from, with a threshold from the validation clouds."""

from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pointweave import ops
from pointweave.config import Preprocessing, Resolved
from pointweave.data.samples import Sample, by_group
from pointweave.inference.devices import seed_device
from pointweave.models.familiarity import Familiarity
from pointweave.sampling.augmentation import random_rotations
from pointweave.sampling.descriptors import DESCRIBED_POINTS, describe
from pointweave.sampling.imitation import draw_views

if TYPE_CHECKING:
    from pointweave.training.objects.plan import ObjectPlan

_CLOUDS, _VIEWS, _MOST_DRAWS = 200, 300, 6  # The most clouds of a class, the views wanted of it, and of one cloud.
_HELD_OUT = 1000
_NOISE_CLOUDS = 64  # Of each kind.
_BATCH = 32


def fit_familiarity(plan: "ObjectPlan") -> Familiarity | None:
    if plan.task.per_point or len(plan.validation) < 2:
        return None
    seed_device(torch.device("cpu"), plan.recipe.seed)
    random, recipe = np.random.default_rng(plan.recipe.seed), plan.recipe
    settings = plan.card.preprocessing.changed(estimate_normals=False, even=False, features=())

    def some(samples: list[Sample], most: int) -> list[Sample]:
        return [samples[i] for i in random.permutation(len(samples))[:most]]

    def described(samples: list[Sample], recipes: list[Resolved]) -> Tensor:
        parts = []
        for batch in batched(samples, _BATCH):
            subsets = [plan.store.subset(sample)[0][:, :3] for sample in batch]
            padded, sizes = pad_sequence(subsets, batch_first=True), torch.tensor(list(map(len, subsets)))
            radii = torch.tensor(list(map(plan.radius_of, batch)))
            parts.append(torch.stack([_describe(padded, sizes, radii, one, settings) for one in recipes], 1))
        return torch.cat(parts)

    groups = [some(samples, _CLOUDS) for samples in by_group(plan.training).values()]
    classes = [described(own, [recipe] * min(-(-_VIEWS // len(own)), _MOST_DRAWS)) for own in groups]
    held_out = described(some(plan.validation, _HELD_OUT), [recipe.changed(thinning=1)] * (1 + recipe.scanned))
    radii = torch.tensor([plan.radius_of(plan.training[i]) for i in random.choice(len(plan.training), _NOISE_CLOUDS)])
    sizes = torch.full((_NOISE_CLOUDS,), 2 * DESCRIBED_POINTS)
    noise = [_describe(kind, sizes, radii, recipe.changed(scanned=False), settings)[:, None] for kind in _noise()]
    return Familiarity.fit(classes, noise, held_out.flatten(0, 1))


@ops.giving_way()
def _describe(subsets: Tensor, sizes: Tensor, radii: Tensor, recipe: Resolved, settings: Preprocessing) -> Tensor:
    views, _, scales, sizes = draw_views(subsets, sizes, DESCRIBED_POINTS, recipe, settings)
    if recipe.rotation == "any":
        views = views @ random_rotations(len(views), recipe, views.device)
    return describe(views, sizes, radii * scales, settings)


def _noise() -> Tensor:
    """(kinds, clouds, points, 3) in the unit sphere: boxes, Gaussian lumps and random walks."""
    shape = _NOISE_CLOUDS, 2 * DESCRIBED_POINTS, 3
    clouds = torch.stack([torch.rand(shape), torch.randn(shape), torch.randn(shape).cumsum(1)])
    clouds = (clouds - clouds.mean(2, keepdim=True)) * torch.empty(3, _NOISE_CLOUDS, 1, 3).uniform_(0.5, 1)
    return clouds / clouds.norm(dim=-1, keepdim=True).amax(2, keepdim=True)
