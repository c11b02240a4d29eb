"""A predictor of your own. baseline/kaczmarz.yaml chooses it."""

import numpy as np
from numpy.typing import NDArray

from icl_noise.predictors import Baseline

Array = NDArray[np.float64]


class Kaczmarz(Baseline):
    """One pass over the demonstrations, moving `rate` of the way to fitting each exactly."""

    rate: float = 1.0

    def predict(self, xs: Array, ys: Array) -> Array:
        weights, predictions = np.zeros(xs[:, 0].shape), np.empty(ys.shape)
        for k in range(xs.shape[1]):
            x = xs[:, k]
            predictions[:, k] = (weights * x).sum(axis=1)  # before label k is seen
            step = self.rate * (ys[:, k] - predictions[:, k]) / (x**2).sum(axis=1)
            weights += step[:, None] * x
        return predictions
