"""The posterior mean under the true prior and noise: no predictor has a lower mean error."""

import math
from itertools import combinations
from typing import Annotated, Any, ClassVar

import numpy as np
import scipy
from pydantic import Field

from icl_noise import data
from icl_noise.data.streams import Array
from icl_noise.predictors.base import (
    Baseline,
    ChoosesKs,
    FittedAtEachK,
    LinearBaseline,
    Oracle,
    explain_no_variance,
)
from icl_noise.predictors.baselines import Ridge
from icl_noise.predictors.sampled import SampledClassification, SampledRegression
from icl_noise.predictors.solvers import Spectrum
from icl_noise.specs import EvalSpec
from icl_noise.values import Count

# Without noise the likelihood is a spike. This share of `E[f(x)^2]` stands for its variance.
_MIN_VARIANCE = 1e-10
_MAX_SUPPORTS, _MAX_POOL = 20_000, 2**16
_VALUES_AT_ONCE = 2**18
_LOWEST_SIGMA, _NODES_PER_PIECE = 1e-7, 8
_SAMPLED = (data.Uniform, data.Exponential, data.Laplace, data.StudentT, data.Cauchy)


class KernelRidge(Oracle, LinearBaseline):
    """The best predictor that is linear in the labels. It is told the task's covariance."""

    name: ClassVar[str] = "kernel_ridge"
    takes_features: ClassVar[bool] = False

    def why_left_out(self, cell: EvalSpec) -> str | None:
        if cell.task.covariance(np.ones((1, 1, cell.task.dim))) is None:
            return f"the covariance of the task {cell.task.name} is not known"
        return explain_no_variance(cell)

    def _compute_variances(self, xs: Array) -> Array | float:
        return self.cell.noise_mean_square

    def predict_many(self, xs: Array, ys: Array) -> Array:
        kernel = self.cell.task.covariance(xs)
        assert kernel is not None
        diagonal = np.einsum("pii->pi", kernel)
        diagonal += self._compute_variances(xs) + _MIN_VARIANCE * diagonal + 1e-300
        # Row k of the factor, less its diagonal, gives label k's mean from the earlier innovations.
        factor = np.linalg.cholesky(kernel)
        return np.asarray(np.tril(factor, -1) @ np.linalg.solve(factor, ys))


class HeteroscedasticRidge(KernelRidge):
    """Kernel ridge that is told the noise's variance at each input."""

    def _compute_variances(self, xs: Array) -> Array:
        assert isinstance(self.cell.noise, data.InputDependent)
        return self.cell.noise.compute_stds(xs, self.cell.sigma) ** 2


class RandomSigmaPosterior(Oracle, FittedAtEachK):
    """Ridge, averaged over the posterior of a prompt's sigma by Gauss-Legendre quadrature."""

    def _choose_nodes(self, k: int) -> tuple[Array, Array]:
        """Return sigmas and their weights. Log sigma's posterior is about `1 / sqrt(2 k)` wide."""
        assert isinstance(self.cell.noise, data.RandomSigma)
        lowest = math.log(max(self.cell.noise.low, _LOWEST_SIGMA))
        edges = np.linspace(lowest, 0, math.ceil(-lowest * max(1, k**0.5 / 2)) + 1)
        nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_PIECE)
        logs = edges[:-1, None] + (edges[1] - edges[0]) * (nodes + 1) / 2
        sigmas = self.cell.sigma * np.exp(logs)
        return sigmas.ravel(), (sigmas * weights).ravel()

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        k, std = xs.shape[1], self.cell.task.std_of_weights
        spectrum = Spectrum.decompose(std * xs, std * queries)
        sigmas, weights = self._choose_nodes(k)
        along, values = ys[:, None] @ spectrum.left, spectrum.values[:, None]
        beyond = ((ys[:, None] - along @ spectrum.left.mT) ** 2).sum(axis=-1)
        variances = values**2 + sigmas[:, None] ** 2
        deviance = (along**2 / variances + np.log(variances)).sum(axis=-1)
        deviance += beyond / sigmas**2 + (k - values.shape[-1]) * np.log(sigmas**2)
        ridges = (spectrum.query[:, None] * values * along / variances).sum(axis=-1)
        posterior = scipy.special.softmax(np.log(weights) - deviance / 2, axis=1)
        return np.asarray((posterior * ridges).sum(axis=1))


class SparsePosterior(Oracle, FittedAtEachK):
    """Ridge on each set of `nonzero` inputs, weighted by that set's likelihood."""

    nonzero: int

    def why_left_out(self, cell: EvalSpec) -> str | None:
        if (count := math.comb(cell.task.dim, self.nonzero)) > _MAX_SUPPORTS:
            return f"it sums over {count:,} sets of weights, and the limit is {_MAX_SUPPORTS:,}"
        return None

    def _predict_batch(self, moments: Array, supports: Any) -> Array:
        """Predict a batch. Eliminating a support's weights leaves its residual and prediction."""
        variance = max(self.cell.sigma**2, _MIN_VARIANCE * self.cell.compute_unit())
        matrix, log_det = moments[supports.T[:, None], supports.T[None]], 0
        for _ in range(self.nonzero):
            pivot = matrix[0, 0].clip(min=0) + variance
            log_det = log_det + np.log(pivot)
            matrix = matrix[1:, 1:] - matrix[1:, :1] * (matrix[:1, 1:] / pivot)
        posterior = scipy.special.softmax(-(matrix[0, 0] / variance + log_det) / 2, axis=0)
        return np.asarray((posterior * -matrix[0, 1]).sum(axis=0))

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        dim, std = xs.shape[2], self.cell.task.std_of_weights
        both = np.concatenate([std * xs, ys[..., None]], axis=2)
        # The inputs' and labels' products, with the query as a last row and column; prompts last.
        moments = np.pad(both.mT @ both, ((0, 0), (0, 1), (0, 1))).T.copy()
        moments[-1, :dim] = moments[:dim, -1] = std * queries.T
        supports = np.array([(*s, dim, dim + 1) for s in combinations(range(dim), self.nonzero)])
        at_once = max(1, _VALUES_AT_ONCE // (supports.size * supports.shape[1]))
        parts = np.split(moments, range(at_once, len(xs), at_once), axis=-1)
        return np.concatenate([self._predict_batch(part, supports) for part in parts])


class PoolPosterior(Oracle):
    """The posterior mean if the function is one of `pool`, whether or not it truly is.

    It is told the noise's mean square, and takes the noise for Gaussian, or for flips of classes.
    """

    name: ClassVar[str] = "pool_posterior"
    takes_features: ClassVar[bool] = False
    pool: data.Pool

    def options(self) -> dict[str, Any]:
        return self.pool.options()

    def why_left_out(self, cell: EvalSpec) -> str | None:
        if self.pool.size > _MAX_POOL:
            return f"it sums over the pool, and the limit is {_MAX_POOL:,} functions"
        if self.pool.dim != cell.task.dim or self.pool.classifies != cell.task.classifies:
            return f"its pool has other inputs or labels than the task {cell.task.name}"
        return explain_no_variance(cell)

    def predict(self, xs: Array, ys: Array) -> Array:
        cell, shrunk = self.cell, 1.0
        sharpness = 0.5 / max(cell.noise_mean_square, _MIN_VARIANCE * cell.compute_unit())
        if cell.task.classifies:  # a wrong class is a squared error of 4
            flipped = min(max(cell.noise_mean_square / 4, _MIN_VARIANCE), 1 - _MIN_VARIANCE)
            sharpness = math.log((1 - flipped) / flipped) / 4
            shrunk = 1 - 2 * flipped if cell.target == "noisy" else 1.0
        top, total, weighted = np.full(ys.shape, -np.inf), np.zeros(ys.shape), np.zeros(ys.shape)
        fit = np.zeros(ys.shape)
        for index in range(self.pool.size):
            values = self.pool.apply_function(index, xs)
            fit[:, 1:] = -sharpness * ((values - ys)[:, :-1] ** 2).cumsum(axis=1)
            higher = np.maximum(top, fit)
            old, new, top = np.exp(top - higher), np.exp(fit - higher), higher
            total, weighted = old * total + new, old * weighted + new * values
        return shrunk * weighted / total


class PosteriorMean(ChoosesKs, Oracle):
    """The best possible predictor: exact by a closed form or a finite sum, or else sampled.

    Sampling starts with chains of `sweeps`. The method is chosen by exact types, since a subclass
    may draw its noise or its functions in another way.
    """

    name: ClassVar[str] = "posterior_mean"
    spec_version: ClassVar[int] = 2
    sweeps: Annotated[Count, Field(ge=8, le=1_000_000)] = 60

    def _choose_for_gaussian_weights(self, cell: EvalSpec) -> Baseline | None:
        kind = type(cell.noise)
        if cell.noise is None or kind is data.Gaussian:
            return Ridge(penalty=(cell.sigma / cell.task.std_of_weights) ** 2)
        if kind is data.InputDependent:
            return HeteroscedasticRidge()
        if kind is data.RandomSigma:
            return RandomSigmaPosterior(ks=self.ks)
        return SampledRegression(sweeps=self.sweeps, ks=self.ks) if kind in _SAMPLED else None

    def _choose_method(self, cell: EvalSpec) -> Baseline | str:
        """Return the predictor for `cell`, or the reason why there is none."""
        task, noise = cell.task, cell.noise
        unscaled = task.of if type(task) is data.ScaledWeights else task
        usual_noise = data.SignFlip if task.classifies else data.Gaussian
        method: Baseline | None
        if task.gaussian_weights:
            method = self._choose_for_gaussian_weights(cell)
        elif type(task) is data.Pool:
            method = PoolPosterior(pool=task)
        elif type(task) is data.Classification:
            method = SampledClassification(sweeps=self.sweeps, ks=self.ks)
        elif type(unscaled) is data.Sparse:
            method = SparsePosterior(nonzero=unscaled.nonzero, ks=self.ks)
        else:
            return f"the prior of the task {task.name} is not known to be Gaussian"
        if method is None or not (task.gaussian_weights or not noise or type(noise) is usual_noise):
            return f"the floor is not known under {noise and noise.name} noise"
        if cell.target == "noisy" and cell.infinite_variance:
            return "every mean error is infinite against these noisy labels"
        return method.why_left_out(cell) or method.for_cell(cell)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        method = self._choose_method(cell)
        return method if isinstance(method, str) else None

    def for_cell(self, cell: EvalSpec) -> Baseline:  # type: ignore[override]
        method = self._choose_method(cell)
        if isinstance(method, str):
            raise ValueError(f"posterior_mean does not exist here: {method}")
        return method

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.for_cell(self.cell).predict(xs, ys)
