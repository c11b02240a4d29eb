"""The paper's baselines, and ridge. With no demonstration each predicts zero."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.predictors import solvers
from icl_noise.predictors.base import LinearBaseline
from icl_noise.specs import EvalSpec
from icl_noise.values import Count, Real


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
