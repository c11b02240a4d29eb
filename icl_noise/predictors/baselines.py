"""The paper's baselines, ridge, robust fits and logistic regression."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.predictors import solvers
from icl_noise.predictors.base import (
    FittedAtEachK,
    LabelAwareBaseline,
    LinearBaseline,
    explain_no_classes,
    explain_no_variance,
)
from icl_noise.specs import EvalSpec
from icl_noise.values import Count, Positive, Real

PENALTIES = np.logspace(-6, 6, 49)


class Zero(LinearBaseline):
    """Predicts 0, or equal probabilities for the classes."""

    gives_chances: ClassVar[bool] = True

    def predict_many(self, xs: Array, ys: Array) -> Array:
        return self.predict_prior(*ys.shape)


class Majority(LabelAwareBaseline):
    """Predicts each class's share among the demonstrations, with add-one smoothing."""

    gives_chances: ClassVar[bool] = True

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return explain_no_classes(cell)

    def predict(self, xs: Array, ys: Array) -> Array:
        if not self._classes:  # the expected label, of -1 and 1
            return np.asarray((ys.cumsum(axis=1) - ys) / (np.arange(ys.shape[1]) + 2))
        shown = self.encode_labels(ys)
        counts = 1 + shown.cumsum(axis=1) - shown
        return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


class Averaging(LinearBaseline):
    """Predicts with the weights `w = mean(y_i x_i)`."""

    def predict_many(self, xs: Array, ys: Array) -> Array:
        xs = self.add_intercept(xs)
        demonstrations = np.arange(xs.shape[1]).clip(min=1)[:, None]
        return np.asarray(np.tril(xs @ xs.mT, -1) @ ys / demonstrations)


class NearestNeighbours(LinearBaseline):
    """The mean label of the nearest demonstrations, or of all while there are too few."""

    name: ClassVar[str] = "knn"
    gives_chances: ClassVar[bool] = True
    neighbours: Count = 3

    def predict_many(self, xs: Array, ys: Array) -> Array:
        prompts = np.arange(len(xs))[:, None]
        predictions = self.predict_prior(*ys.shape)
        ys = self.encode_labels(ys).mT if self._classes else ys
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
        return solvers.predict_ridge(self.add_intercept(xs), ys, 0.0)


class Ridge(LinearBaseline):
    """Ridge regression. Unless set, the penalty is the noise's mean square over the weights'.

    That is `sigma^2` under Gaussian noise, where this is the best possible predictor.
    """

    penalty: Annotated[Real, Field(ge=0)] | None = None

    def for_cell(self, cell: EvalSpec) -> Self:
        if self.penalty is not None:
            return super().for_cell(cell)
        penalty = cell.noise_mean_square / cell.task.std_of_weights**2
        return type(self)(penalty=penalty).for_cell(cell)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return explain_no_variance(cell) if self.penalty is None else None

    def predict_many(self, xs: Array, ys: Array) -> Array:
        if self.penalty is None:
            raise ValueError("ridge needs a penalty: give one, or use icl_noise.predict")
        return solvers.predict_ridge(self.add_intercept(xs), ys, self.penalty)


class _LinearFit(FittedAtEachK):
    def decompose_inputs(self, xs: Array, queries: Array) -> solvers.Spectrum:
        return solvers.Spectrum.decompose(self.add_intercept(xs), self.add_intercept(queries))


class RidgeCV(_LinearFit):
    """Ridge with the penalty, out of `PENALTIES`, that has the least leave-one-out error."""

    name: ClassVar[str] = "ridge_cv"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        spectrum = self.decompose_inputs(xs, queries)
        if xs.shape[1] == 1:  # all penalties tie
            return spectrum.predict_ridge(ys, np.ones(1))[:, 0]
        left = spectrum.left
        shrunk = PENALTIES / (spectrum.values[..., None] ** 2 + PENALTIES)
        along = left.mT @ ys[..., None]
        # Residuals and 1 - leverage as sums of parts: as differences they would cancel for k <= d.
        beyond = (np.count_nonzero(spectrum.values, axis=1) < xs.shape[1])[:, None, None]
        residuals = left @ (shrunk * along) + beyond * (ys[..., None] - left @ along)
        freedom = left**2 @ shrunk + beyond * (1 - (left**2).sum(axis=2, keepdims=True))
        best = ((residuals / freedom) ** 2).sum(axis=1).argmin(axis=1)
        return np.asarray(spectrum.predict_ridge(ys, PENALTIES)[np.arange(len(xs)), best])


class AdaptiveRidge(_LinearFit):
    """Ridge whose penalty is least squares' estimate of the noise's variance; 0 up to k = d."""

    name: ClassVar[str] = "adaptive_ridge"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        spectrum, (k, dim) = self.decompose_inputs(xs, queries), self.add_intercept(xs).shape[1:]
        if k <= dim:
            return spectrum.predict_ridge(ys, np.zeros(1))[:, 0]
        fitted = (spectrum.left @ (spectrum.left.mT @ ys[..., None]))[..., 0]
        variances = ((ys - fitted) ** 2).sum(axis=1, keepdims=True) / (k - dim)
        return spectrum.predict_ridge(ys, variances)[:, 0]


class Huber(_LinearFit):
    """Regression with Huber's loss, which is linear beyond `epsilon` times a fitted scale."""

    epsilon: Annotated[Real, Field(gt=1, le=100)] = 1.35

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        spectrum = self.decompose_inputs(xs, queries)
        fitted = solvers.fit_huber(spectrum.left, ys, self.epsilon)
        return spectrum.predict_ridge(fitted, np.zeros(1))[:, 0]


class LeastAbsoluteDeviations(_LinearFit):
    """The linear fit with the least sum of absolute residuals."""

    name: ClassVar[str] = "lad"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        spectrum = self.decompose_inputs(xs, queries)
        fitted = solvers.fit_huber(spectrum.left, ys, epsilon=0.5)
        return spectrum.predict_ridge(fitted, np.zeros(1))[:, 0]


class Logistic(FittedAtEachK):
    """Logistic regression, multinomial for over two classes. `penalty` is scikit-learn's 1 / C."""

    gives_chances: ClassVar[bool] = True
    penalty: Positive = 1.0

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return explain_no_classes(cell)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        xs, queries = self.add_intercept(xs), self.add_intercept(queries)
        if self._classes:
            return solvers.predict_softmax(xs, self.encode_labels(ys), queries, self.penalty)
        log_odds = (solvers.fit_logistic(xs, ys, self.penalty) * queries).sum(axis=1)
        return np.asarray(np.tanh(log_odds / 2))
