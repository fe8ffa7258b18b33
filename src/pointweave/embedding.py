"""A cloud's features, for other uses than the model's own."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from pointweave.data.preprocessing import Prepared
from pointweave.io import Cloud
from pointweave.prediction import Job, Predictor


class Features:
    """`shape` (D,) describes the whole cloud, and `points` (N, D') each input row."""

    def __init__(self, predictor: Predictor, job: Job[Any], prepared: Prepared, cloud: Cloud) -> None:
        self._predictor, self._job, self._prepared, self._cloud = predictor, job, prepared, cloud
        self.shape: np.ndarray = predictor.embed(job, 1).shape.numpy()

    @cached_property
    def points(self) -> np.ndarray:
        """Worked out when first asked for, as it takes kilobytes a point. NaN where a row is no point."""
        views = -(-len(self._job.pool) // self._predictor.settings.points)
        of_pool = self._predictor.embed(self._job, views).points
        features = torch.full((len(self._cloud.points), of_pool.shape[1]), torch.nan)
        for rows, spread in self._prepared.spread(of_pool, self._cloud):
            features[rows] = spread
        return features.numpy()
