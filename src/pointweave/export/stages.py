"""The steps of `predict` for one cloud, as modules to trace. They only call what `predict` calls."""

import torch
from torch import Tensor, nn

from pointweave.config import FEATURE_WIDTHS
from pointweave.data.preprocessing import carry, has_known_intensity, pool_of, view_rows, with_normals
from pointweave.prediction import Predictor
from pointweave.tracing import count_of, rows_where

_STRIP = 512  # Input points that search the pool at once, which bounds the memory.


def _usable(cloud: Tensor) -> Tensor:
    """Which rows (N, 1) are points. Several at 0,0,0 are a scanner's way to say that nothing came back."""
    at_origin = (cloud[:, :3] == 0).all(1, keepdim=True)
    return cloud[:, :3].isfinite().all(1, keepdim=True) & ~(at_origin & (at_origin.sum() > 1))


class _Stage(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor, self.settings = predictor, predictor.settings


class Draw(_Stage):
    """A cloud's pool, centre and radius, how many views and strips it needs, and whether it gets an answer.

    Then its coordinates, with zeros in the rows that are no points, and a 1 for each row that is.
    """

    def forward(self, cloud: Tensor) -> tuple[Tensor, ...]:
        is_point = _usable(cloud)
        usable = rows_where((is_point | ~is_point.any())[:, 0])  # One empty cloud must not stop its batch.
        points = cloud[:, :3].where(is_point, 0)
        widths = [FEATURE_WIDTHS[name] for name in self.settings.features]
        features = cloud[usable, 3:].float().split(widths, 1) if widths else []
        _, pool, centre, radius = pool_of(points[usable], features, self.settings, self.settings.up)
        views = torch.as_tensor(self.predictor.task.views(count_of(pool), self.settings.points))  # type: ignore[arg-type]
        is_answered = is_point.any() & has_known_intensity(pool, self.settings)
        strips = (count_of(cloud) + _STRIP - 1) // _STRIP
        return pool, centre, radius, views, strips, is_answered.float(), points, is_point.float()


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
        view = pool[view_rows(count_of(pool), self.settings.points, first=number)]
        if category is not None:  # A negative number would count from the end. This one is refused.
            category = category.where(category >= 0, len(self.predictor.task.categories))[None]
        probabilities = self.predictor.probabilities(view, radius.float()[None], category)
        return self.predictor.task.extend(probabilities[0], view[0, :, :3], pool[:, :3])


class Spread(_Stage):
    """The probabilities of one strip of a cloud's points, from those of its pool. The last strip is padded."""

    def forward(
        self, number: Tensor, points: Tensor, of_pool: Tensor, pool: Tensor, centre: Tensor, radius: Tensor
    ) -> Tensor:
        rows = view_rows(count_of(points), _STRIP, first=number)[0]
        return carry(of_pool, pool, points[rows], centre, radius, self.settings.up)
