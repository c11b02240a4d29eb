"""The paper's baselines, ridge, robust fits and logistic regression."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.predictors import solvers
from icl_noise.predictors.base import FittedAtEachK, LinearBaseline, why_not_classes
from icl_noise.predictors.solvers import Spectrum, logistic_weights, robust_fit
from icl_noise.specs import EvalSpec
from icl_noise.values import Count, Positive, Real

PENALTIES = np.logspace(-6, 6, 49)


class Zero(LinearBaseline):
    def predict_many(self, xs: Array, ys: Array) -> Array:
        return np.zeros(ys.shape)


class Averaging(LinearBaseline):
    """`w = mean(y_i x_i)`."""

    def predict_many(self, xs: Array, ys: Array) -> Array:
        demonstrations = np.arange(xs.shape[1]).clip(min=1)[:, None]
        sums: Array = np.tril(xs @ xs.mT, -1) @ ys
        sums /= demonstrations
        return sums


class NearestNeighbours(LinearBaseline):
    """The mean label of the nearest demonstrations, or of all while there are too few."""

    name: ClassVar[str] = "knn"
    neighbours: Count = 3

    def predict_many(self, xs: Array, ys: Array) -> Array:
        prompts = np.arange(len(xs))[:, None]
        predictions = np.zeros(ys.shape)
        for k in range(1, xs.shape[1]):
            # Differences, not the Gram matrix: high powers of x would cancel catastrophically.
            gaps = xs[:, :k] - xs[:, k, None]
            distances = np.einsum("pkf,pkf->pk", gaps, gaps)
            count = min(k, self.neighbours)
            nearest = distances.argpartition(count - 1, axis=1)[:, :count]
            predictions[:, k] = ys[prompts, nearest].mean(axis=1)
        return predictions


class LeastSquares(LinearBaseline):
    """The least-squares solution of smallest norm."""

    name: ClassVar[str] = "least_squares"

    def predict_many(self, xs: Array, ys: Array) -> Array:
        return solvers.ridge(xs, ys, 0.0)


class Ridge(LinearBaseline):
    """Ridge regression. Unless set, the penalty is the noise's mean square over the weights'.

    That is `sigma^2` under Gaussian noise, where this is the best possible predictor.
    """

    penalty: Annotated[Real, Field(ge=0)] | None = None

    def told(self, noise_mean_square: float) -> Self:
        return type(self)(penalty=noise_mean_square) if self.penalty is None else self

    def for_cell(self, cell: EvalSpec) -> Self:
        return self.told(cell.noise_mean_square / cell.task.std_of_weights**2)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        if self.penalty is None and cell.noise and cell.infinite_variance:
            return f"its penalty is the variance of {cell.noise.name} noise, which is infinite"
        return None

    def predict_many(self, xs: Array, ys: Array) -> Array:
        if self.penalty is None:
            raise ValueError("ridge needs a penalty: give one, or call told() first")
        return solvers.ridge(xs, ys, self.penalty)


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


class Logistic(FittedAtEachK):
    """Without an intercept. `penalty` is the inverse of scikit-learn's `C`."""

    penalty: Positive = 1.0

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return why_not_classes(cell)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        log_odds = (logistic_weights(xs, ys, self.penalty) * queries).sum(axis=1)
        return np.asarray(np.tanh(log_odds / 2))
