"""The steps of `predict` for one cloud, as modules to trace. They only call what `predict` calls."""

import torch
from torch import Tensor, nn

from pointweave.config.terms import FEATURE_WIDTHS
from pointweave.inference.predictor import Predictor
from pointweave.sampling.objects import interpolate
from pointweave.sampling.preparing import has_known_intensity, place, subset_of, turn_upright, upright_features
from pointweave.sampling.views import cut_views, view_rows, with_normals
from pointweave.tracing import count_of, rows_where

_STRIP = 512  # Input points that search the subset at once, which bounds the memory.
_FARTHEST_ORIGIN = 16_384  # In radii. Beyond, float32 has steps of over a thousandth of a radius.


def _usable(cloud: Tensor) -> Tensor:
    """Which rows (N, 1) are points. Several at 0,0,0 are a scanner's way to say that nothing came back."""
    at_origin = (cloud[:, :3] == 0).all(1, keepdim=True)
    return cloud[:, :3].isfinite().all(1, keepdim=True) & ~(at_origin & (at_origin.sum() > 1))


class _Stage(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor, self.settings = predictor, predictor.settings


class DrawSubset(_Stage):
    """A cloud's subset, centre and radius, how many views and strips it needs, and whether it gets an answer.

    Then its coordinates, with zeros in the rows that are no points, and a 1 for each row that is.
    """

    def forward(self, cloud: Tensor) -> tuple[Tensor, ...]:
        is_point = _usable(cloud)
        usable = rows_where((is_point | ~is_point.any())[:, 0])  # One empty cloud must not stop its batch.
        points = cloud[:, :3].where(is_point, 0)
        widths = [FEATURE_WIDTHS[name] for name in self.settings.features]
        features = cloud[usable, 3:].float().split(widths, 1) if widths else []
        _, subset, centre, radius = subset_of(points[usable], features, self.settings, self.settings.up)
        views = torch.as_tensor(self.predictor.task.sampler.view_count(count_of(subset), self.settings.points))  # type: ignore[arg-type]
        is_answered = is_point.any() & has_known_intensity(subset, self.settings)
        strips = (count_of(cloud) + _STRIP - 1) // _STRIP
        return subset, centre, radius, views, strips, is_answered.float(), points, is_point.float()


class Normals(_Stage):
    """The subset with estimated normals, if the model takes them."""

    def forward(self, subset: Tensor) -> Tensor:
        return with_normals(subset, self.settings).clone()


class _NetworkStage(_Stage):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        self.network = predictor.network  # So that the exporter finds the weights.

    def probabilities(self, view: Tensor, radius: Tensor, category: Tensor | None) -> Tensor:
        """For a batch of one view."""
        if category is not None:  # A negative number would count from the end. This one is refused.
            category = category.where(category >= 0, len(self.predictor.task.categories)).reshape(1)
        return self.predictor.probabilities(view, radius.float()[None], category)


class RunView(_NetworkStage):
    """One view's probabilities for its cloud, or for each row of the subset. The network's shapes are all fixed."""

    def forward(self, number: Tensor, subset: Tensor, radius: Tensor, category: Tensor | None = None) -> Tensor:
        view = cut_views(subset, self.settings, first=number)
        probabilities = self.probabilities(view, radius, category)
        return self.predictor.task.sampler.to_subset(probabilities[0], view[0], subset)


class Unfamiliar(_Stage):
    def forward(self, subset: Tensor, radius: Tensor) -> Tensor:
        strangeness = self.predictor.strangeness([subset], radius.float()[None])
        assert strangeness is not None
        return strangeness[0] > 1


class Portable(_NetworkStage):
    """All steps for a batch of one cloud (1, points, channels) in float32, which is its own subset and view."""

    def forward(self, clouds: Tensor, category: Tensor | None = None) -> tuple[Tensor, ...]:
        points = turn_upright(clouds[0, :, :3], self.settings.up)
        features = upright_features(clouds[0, :, 3:], self.settings, self.settings.up)
        offsets = points - points[:1]  # Exact, where a sum far from the origin is not.
        offsets = offsets - offsets.mean(0)
        radius = offsets.norm(dim=1).max()
        subset = torch.cat([offsets / radius.clamp_min(1e-30), features], 1)
        is_answered = (points.abs().max() < _FARTHEST_ORIGIN * radius) & has_known_intensity(subset, self.settings)
        probabilities = self.probabilities(with_normals(subset, self.settings)[None], radius, category)
        strangeness = self.predictor.strangeness([subset], radius[None])
        return probabilities.where(is_answered, 0), *([] if strangeness is None else [strangeness > 1])


class Interpolate(_Stage):
    """The probabilities of one strip of a cloud's points, from those of its subset. The last strip is padded."""

    def forward(
        self, number: Tensor, points: Tensor, of_subset: Tensor, subset: Tensor, centre: Tensor, radius: Tensor
    ) -> Tensor:
        rows = view_rows(count_of(points), _STRIP, first=number)[0]
        return interpolate(of_subset, subset, place(points[rows], centre, radius, self.settings.up))
