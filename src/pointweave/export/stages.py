"""The steps of `predict` for one cloud, as modules to trace. They only call what `predict` calls."""

import torch
from torch import Tensor, nn

from pointweave.config import FEATURE_WIDTHS
from pointweave.data.preprocessing import carry, pool_of, view_rows, with_normals
from pointweave.prediction import Predictor

_STRIP = 512  # Input points that search the pool at once, which bounds the memory.


def _finite(cloud: Tensor) -> tuple[Tensor, Tensor]:
    """Which rows (N, 1) have finite coordinates, and the coordinates, with zeros in the other rows."""
    finite = cloud[:, :3].isfinite().all(1, keepdim=True)
    return finite, cloud[:, :3].where(finite, 0)


def _length(rows: Tensor) -> Tensor:
    """As a tensor, on which the exporter's division rounds down as Python's does."""
    return torch.scalar_tensor(rows.shape[0], dtype=torch.long)


class _Stage(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor, self.settings = predictor, predictor.settings


class Draw(_Stage):
    """A cloud's pool, centre and radius, how many views and strips it needs, and whether it has any usable point."""

    def forward(self, cloud: Tensor) -> tuple[Tensor, ...]:
        finite, points = _finite(cloud)
        usable = (finite | ~finite.any()).nonzero()[:, 0]  # One empty cloud must not stop its batch.
        widths = [FEATURE_WIDTHS[name] for name in self.settings.features]
        features = cloud[usable, 3:].float().split(widths, 1) if widths else []
        _, pool, centre, radius = pool_of(points[usable], features, self.settings)
        views = torch.as_tensor(self.predictor.task.views(_length(pool), self.settings.points))  # type: ignore[arg-type]
        return pool, centre, radius, views, (_length(cloud) + _STRIP - 1) // _STRIP, finite.any().float()


class Normals(_Stage):
    """The pool with estimated normals, if the model takes them."""

    def forward(self, pool: Tensor) -> Tensor:
        return with_normals(pool, self.settings).clone()


class Look(_Stage):
    """The probabilities that one view gives its cloud, or each row of the pool. The network's shapes are all fixed."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        self.network = predictor.network  # So that the exporter finds the weights.

    def forward(self, number: Tensor, pool: Tensor, radius: Tensor, category: Tensor | None = None) -> Tensor:
        view = pool[view_rows(_length(pool), self.settings.points, first=number)]
        if category is not None:  # A negative number would count from the end. This one is refused.
            category = category.where(category >= 0, len(self.predictor.task.categories))[None]
        probabilities = self.predictor.probabilities(view, radius.float()[None], category)
        return self.predictor.task.extend(probabilities[0], view[0, :, :3], pool[:, :3])


class Spread(_Stage):
    """The probabilities of one strip of a cloud's points, from those of its pool. The last strip is padded."""

    def forward(
        self, number: Tensor, cloud: Tensor, of_pool: Tensor, pool: Tensor, centre: Tensor, radius: Tensor
    ) -> Tensor:
        rows = view_rows(_length(cloud), _STRIP, first=number)[0]
        finite, points = _finite(cloud[rows])
        return carry(of_pool, pool, points, centre, radius, self.settings.up).where(finite, 0)
