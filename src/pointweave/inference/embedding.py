"""A cloud's features, for other uses than the model's own."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from pointweave.inference.inputs import Input
from pointweave.inference.predictor import Predictor
from pointweave.sampling.objects import EveryPoint, to_points


class Features:
    """`shape` (D,) describes the whole cloud, and `points` (N, D') each input row."""

    def __init__(self, predictor: Predictor, one: Input) -> None:
        self._predictor = predictor
        self._input = one
        self.shape: np.ndarray = predictor.embed(one, 1).shape.numpy()

    @cached_property
    def points(self) -> np.ndarray:
        """Worked out when first asked for, as it takes kilobytes a point. NaN where a row is no point."""
        one = self._input
        sampler = EveryPoint()
        views = sampler.view_count(len(one.subset), self._predictor.settings.points)
        settings = self._predictor.settings.changed(even=False)  # Even views would leave rows out.
        of_subset = replace(self._predictor, settings=settings).embed(one, views).points
        features = torch.full((len(one.cloud.points), of_subset.shape[1]), torch.nan)
        for rows, values in to_points(of_subset, one.subset, sampler.place(one.prepared, one.cloud)):
            features[rows] = values
        return features.numpy()
