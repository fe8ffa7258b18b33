"""From subsets to probabilities, in batches, holding only a few clouds at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from pointweave import ops
from pointweave.config import Preprocessing
from pointweave.errors import PointweaveError
from pointweave.inference.devices import autocast, explaining_memory
from pointweave.inference.threads import mapped
from pointweave.models import Network
from pointweave.models.checkpoint import Checkpoint
from pointweave.models.familiarity import Familiarity
from pointweave.models.network import Embedding, logits_of
from pointweave.report.records import Case
from pointweave.sampling.augmentation import deform
from pointweave.sampling.descriptors import DESCRIBED_POINTS, describe
from pointweave.sampling.objects import Placed
from pointweave.sampling.views import cut_views, to_model_units, view_rows, with_normals
from pointweave.tasks import TASKS, ObjectTask
from pointweave.tracing import count_of

_BATCH_POINTS = 16_384  # Enough to hide the cost of a call.
_SHARE_POINTS = 2048  # What one thread takes at a time, so that it stays in its cache.
_HELD_POINTS = 1_000_000  # Whole clouds wait beside their subsets, so large ones do not wait for company.
_SCALES = (0.8, 0.9, 1.0, 1.1, 1.2)  # The CT-block paper's multi-scale test.
_MOST_VOTES = 100


def check_votes(votes: int) -> None:
    if not isinstance(votes, int) or not 1 <= votes <= _MOST_VOTES:
        raise PointweaveError(f"votes must be from 1 to {_MOST_VOTES}, not {votes!r}")


@dataclass(frozen=True)
class Query:
    """A cloud as the predictor takes it. Callers add what they want back with the answer."""

    name: str
    subset: Tensor
    radius: float
    category: str | None
    placed: Placed
    coordinates: np.ndarray | None = field(default=None, kw_only=True)  # The subset's, as the file has them.


@dataclass(frozen=True)
class Predictor:
    network: nn.Module  # In evaluation mode.
    task: ObjectTask
    settings: Preprocessing
    precision: str = "fp32"
    temperature: float = 1.0
    familiarity: Familiarity | None = None
    votes: int = 1  # Each after the first sees other points of the subset, a little stretched.
    multi_scale: bool = False

    @classmethod
    def of(cls, checkpoint: Checkpoint, precision: str = "fp32") -> Self:
        card, task = checkpoint.card, TASKS[checkpoint.card.task](checkpoint.card.vocabulary)
        return cls(checkpoint.network, task, card.preprocessing, precision, card.temperature, checkpoint.familiarity)

    def __post_init__(self) -> None:
        check_votes(self.votes)
        if self.multi_scale and self.settings.radius is not None:
            raise PointweaveError("the multi-scale test changes sizes, which this model goes by; use --votes")

    def run[Q: Query](self, queries: Iterable[Q]) -> Iterator[tuple[Q, Tensor]]:
        """Each query, in order, with its probabilities: (classes,), or (subset, classes) from a segmenter."""
        for batch in self.batches(queries):
            yield from zip(batch, self.answer(batch), strict=True)

    def batches[Q: Query](self, queries: Iterable[Q]) -> Iterator[list[Q]]:
        waiting: list[Q] = []
        shown = held = 0
        for query in queries:
            waiting.append(query)
            shown += self._view_count(query) * self.settings.points
            held += query.placed.row_count
            if shown >= _BATCH_POINTS or held >= _HELD_POINTS:
                yield waiting
                waiting, shown, held = [], 0, 0
        if waiting:
            yield waiting

    @ops.giving_way()
    def answer(self, queries: Sequence[Query]) -> list[Tensor]:
        queries = [replace(query, subset=with_normals(query.subset, self.settings)) for query in queries]
        passes = [(vote, scale) for vote in range(self.votes) for scale in (_SCALES if self.multi_scale else [1.0])]
        totals = self._pass(queries, *passes[0])
        for vote, scale in passes[1:]:
            totals = list(map(torch.add, totals, self._pass(queries, vote, scale)))
        return [total.div_(len(passes)) for total in totals]

    def strangeness(self, subsets: Sequence[Tensor], radii: Tensor) -> Tensor | None:
        """Of each cloud, if the model has a threshold. Over 1 is unfamiliar."""
        if self.familiarity is None:
            return None
        sizes = [count_of(subset) for subset in subsets]
        views = torch.cat([own[view_rows(size, DESCRIBED_POINTS)] for own, size in zip(subsets, sizes, strict=True)])
        distinct = torch.stack(sizes).clamp_max(DESCRIBED_POINTS)
        return self.familiarity.strangeness(describe(views, distinct, radii, self.settings))

    def embed(self, query: Query, count: int) -> Embedding:
        """The features (D,) of the subset's first view, and those (n, D') of the rows in its first `count` views."""
        if not isinstance(self.network, Network):
            raise PointweaveError("only pointweave's own networks give features")
        views = cut_views(with_normals(query.subset, self.settings), self.settings, count)
        radii, categories = self._radii_and_categories([query] * count)
        with torch.no_grad(), autocast(self._device, self.precision):
            shape, points = self.network.features(self._clouds(views, radii), categories)
        return Embedding(shape[0].float().cpu(), points.flatten(0, 1)[: len(query.subset)].float().cpu())

    def probabilities(self, views: Tensor, radii: Tensor, categories: Tensor | None) -> Tensor:
        """Of each view (B, N, channels), or of each of its rows, given its cloud's radius and category number (B,)."""
        logits = logits_of(self.network, self._clouds(views, radii), categories)
        return self.task.log_probabilities(logits.float() / self.temperature, categories).exp()

    @property
    def _device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _view_count(self, query: Query) -> int:
        return self.task.sampler.view_count(len(query.subset), self.settings.points)

    def _radii_and_categories(self, owners: Sequence[Query]) -> tuple[Tensor, Tensor | None]:
        radii = torch.tensor([query.radius for query in owners])
        return radii, self.task.category_numbers([query.category for query in owners], self._device)

    def _clouds(self, views: Tensor, radii: Tensor) -> Tensor:
        return to_model_units(views, radii, self.settings).to(self._device)

    def _pass(self, queries: Sequence[Query], vote: int, scale: float) -> list[Tensor]:
        by_query = [self._views(query, vote) for query in queries]
        views = torch.cat(by_query)
        if vote or scale != 1:
            stretch = _stretch(vote if self.settings.radius is None else 0)
            views = deform(views, scale * stretch, None, self.settings.has_normals)
        owners = [query for query in queries for _ in range(self._view_count(query))]

        def answer(rows: Tensor) -> Tensor:
            radii, categories = self._radii_and_categories([owners[row] for row in rows.tolist()])
            with torch.no_grad(), autocast(self._device, self.precision), explaining_memory("try --device cpu"):
                return self.probabilities(views[rows], radii, categories).cpu()

        shares = torch.arange(len(views)).tensor_split(self._share_count(len(views)))
        probabilities = torch.cat(list(mapped(answer, shares, min(len(shares), torch.get_num_threads()))))
        return list(map(self._average, queries, by_query, probabilities.split([len(own) for own in by_query])))

    def _share_count(self, views: int) -> int:
        """Into how many shares views are split. Where they are too few for that, the threads share each operator."""
        if self._device.type != "cpu":
            return 1
        threads = torch.get_num_threads()
        return threads * min(views * self.settings.points // (threads * _SHARE_POINTS), views // threads) or 1

    def _views(self, query: Query, vote: int) -> Tensor:
        return cut_views(query.subset[_order(len(query.subset), vote)], self.settings, self._view_count(query))

    def _average(self, query: Query, views: Tensor, probabilities: Tensor) -> Tensor:
        """Every view counts for every point, which evens out the chance of what each one saw."""
        to_subset = partial(self.task.sampler.to_subset, subset=query.subset[:, :3].contiguous())
        return reduce(Tensor.add_, map(to_subset, probabilities, views)) / len(views)


def _order(size: int, vote: int) -> Tensor:
    return torch.randperm(size, generator=torch.Generator().manual_seed(vote)) if vote else torch.arange(size)


def _stretch(vote: int) -> Tensor:
    return torch.empty(3).uniform_(0.8, 1.25, generator=torch.Generator().manual_seed(vote)) if vote else torch.ones(3)


def make_case(query: Query, probabilities: Tensor, truth: Tensor | None = None, score: float | None = None) -> Case:
    """What a report draws of an answer. `truth` is the subset's."""
    confidence, predicted = probabilities.max(-1)
    points = query.subset[:, :3].numpy()
    known = None if truth is None else truth.numpy()
    case = Case(query.name, points, predicted.numpy(), float(confidence.mean()), known, score, query.category)
    return replace(case, confidences=confidence.numpy(), coordinates=query.coordinates, size=query.placed.row_count)
