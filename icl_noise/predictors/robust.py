"""Opponents that are not told the noise. Whatever they tune, they tune on the demonstrations."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.predictors.base import FittedAtEachK
from icl_noise.predictors.huber_solver import robust_fit
from icl_noise.predictors.spectrum import Spectrum
from icl_noise.values import Real

PENALTIES = np.logspace(-6, 6, 49)


class RidgeCV(FittedAtEachK):
    """Ridge with the penalty, out of `PENALTIES`, that has the least leave-one-out error."""

    name: ClassVar[str] = "ridge_cv"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        spectrum = Spectrum.of(xs, queries)
        if xs.shape[1] == 1:  # all penalties tie
            return spectrum.ridge(ys, np.ones(1))[:, 0]
        left = spectrum.left
        shrunk = PENALTIES / (spectrum.values[..., None] ** 2 + PENALTIES)
        along = left.mT @ ys[..., None]
        # Residuals and 1 - leverage as sums of parts: as differences they would cancel for k <= d.
        beyond = (np.count_nonzero(spectrum.values, axis=1) < xs.shape[1])[:, None, None]
        residuals = left @ (shrunk * along) + beyond * (ys[..., None] - left @ along)
        freedom = left**2 @ shrunk + beyond * (1 - (left**2).sum(axis=2, keepdims=True))
        best = ((residuals / freedom) ** 2).sum(axis=1).argmin(axis=1)
        return np.asarray(spectrum.ridge(ys, PENALTIES)[np.arange(len(xs)), best])


class AdaptiveRidge(FittedAtEachK):
    """Ridge whose penalty is least squares' estimate of the noise's variance; 0 up to k = d."""

    name: ClassVar[str] = "adaptive_ridge"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        spectrum, (k, dim) = Spectrum.of(xs, queries), xs.shape[1:]
        if k <= dim:
            return spectrum.ridge(ys, np.zeros(1))[:, 0]
        fitted = (spectrum.left @ (spectrum.left.mT @ ys[..., None]))[..., 0]
        return spectrum.ridge_each(ys, ((ys - fitted) ** 2).sum(axis=1) / (k - dim))


def _robust_prediction(xs: Array, ys: Array, queries: Array, epsilon: float) -> Array:
    spectrum = Spectrum.of(xs, queries)
    return spectrum.ridge(robust_fit(spectrum.left, ys, epsilon), np.zeros(1))[:, 0]


class Huber(FittedAtEachK):
    """Huber's loss, linear beyond `epsilon` times a scale that is fitted with the weights."""

    epsilon: Annotated[Real, Field(gt=1, le=100)] = 1.35

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return _robust_prediction(xs, ys, queries, self.epsilon)


class LeastAbsoluteDeviations(FittedAtEachK):
    name: ClassVar[str] = "lad"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return _robust_prediction(xs, ys, queries, epsilon=0.5)
