"""The posterior mean under the true prior and noise: no predictor has a lower mean error."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from icl_noise.data import Cauchy, Exponential, Gaussian, Laplace, StudentT, Uniform
from icl_noise.data.streams import Array
from icl_noise.predictors import chains
from icl_noise.predictors.base import Baseline, FittedAtEachK, WithKs
from icl_noise.predictors.baselines import Ridge
from icl_noise.predictors.spectrum import Spectrum
from icl_noise.specs import EvalSpec
from icl_noise.values import Count

# By exact type: a subclass may draw its noise in another way.
_SAMPLED = (Uniform, Exponential, Laplace, StudentT, Cauchy)
_CHAINS = 2
_BURN_IN = 0.2
# Rows times demonstrations times rank, of the chains that run together.
_AT_ONCE = 2**19


class PosteriorMean(WithKs):
    """Exact, and at every k, for Gaussian noise. Otherwise sampled, `sweeps` times a chain."""

    name: ClassVar[str] = "posterior_mean"
    sweeps: Annotated[Count, Field(ge=8, le=1_000_000)] = 120

    def why_left_out(self, cell: EvalSpec) -> str | None:
        if not cell.task.gaussian_weights:
            return f"the prior of the task {cell.task.name} is not known to be Gaussian"
        if cell.noise is not None and type(cell.noise) not in (Gaussian, *_SAMPLED):
            return f"the floor is not known under {cell.noise.name} noise"
        if cell.target == "noisy" and cell.infinite_variance:
            return "every mean error is infinite against these noisy labels"
        return None

    def for_cell(self, cell: EvalSpec) -> Baseline:
        if cell.noise in (None, Gaussian()):
            return Ridge(penalty=cell.sigma**2)
        return Sampled(cell=cell, sweeps=self.sweeps, ks=self.ks)

    def predict_in(self, cell: EvalSpec, xs: Array, ys: Array) -> tuple[Array, Array]:
        """See `Sampled.predict_with_variance`. `xs` are the inputs, not yet the features."""
        running, features = self.for_cell(cell), cell.task.features(xs.copy())
        if isinstance(running, Sampled):
            return running.predict_with_variance(features, ys)
        return running.predict(features, ys), np.zeros(ys.shape)

    def predict(self, xs: Array, ys: Array) -> Array:
        raise ValueError("posterior_mean must be told the noise: use icl_noise.predict")


class Sampled(FittedAtEachK):
    """The mean of independent chains. Their spread gives its own error."""

    cell: EvalSpec
    sweeps: int

    def _chain(self, design: Array, ys: Array, rng: Generator) -> Iterator[Array]:
        noise, sigma = self.cell.noise, self.cell.sigma
        if isinstance(noise, Uniform):
            return chains.truncated(design, ys, *noise.bounds(sigma), 0.0, rng)
        if isinstance(noise, Exponential):
            return chains.truncated(design, ys, -sigma * noise.centred, math.inf, 1 / sigma, rng)
        if isinstance(noise, Laplace):
            precisions = chains.laplace_precisions(sigma * math.sqrt(0.5))
        elif isinstance(noise, StudentT):
            precisions = chains.student_precisions(noise.df, noise.scale(sigma))
        else:
            precisions = chains.student_precisions(1, sigma)
        return chains.scale_mixture(design, ys, precisions, sigma, rng)

    def _noise_in_target(self) -> float:
        """The mean of what the noise adds to the label that is to be predicted."""
        noise, sigma = self.cell.noise, self.cell.sigma
        if self.cell.target == "noisy" and isinstance(noise, Uniform):
            return sum(noise.bounds(sigma)) / 2
        if self.cell.target == "noisy" and isinstance(noise, Exponential):
            return sigma * (not noise.centred)
        return 0.0

    def _by_chain(self, xs: Array, ys: Array, queries: Array) -> Array:
        """`(prompts, chains)`. Weights that no demonstration constrains keep their mean of 0."""
        rng, estimates = np.random.default_rng(xs.shape[1]), []
        spectrum = Spectrum.of(xs, queries)
        design = spectrum.left * spectrum.values[:, None]
        at_once = max(1, _AT_ONCE // (_CHAINS * design[0].size))
        for start in range(0, len(xs), at_once):
            rows = np.arange(len(xs))[start : start + at_once].repeat(_CHAINS)
            burnt = round(_BURN_IN * self.sweeps)
            kept = islice(self._chain(design[rows], ys[rows], rng), burnt, self.sweeps)
            estimates.append((sum(kept) * spectrum.query[rows]).sum(axis=1) / (self.sweeps - burnt))
        return np.concatenate(estimates).reshape(-1, _CHAINS)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return np.asarray(self._by_chain(xs, ys, queries).mean(axis=1) + self._noise_in_target())

    def predict_with_variance(self, xs: Array, ys: Array) -> tuple[Array, Array]:
        """`predict`, and an estimate of its squared distance from the exact posterior mean."""
        by_chain = np.full((*ys.shape, _CHAINS), np.nan)
        for k in self.chosen_ks(xs.shape[1]):
            by_chain[:, k] = self._by_chain(xs[:, :k], ys[:, :k], xs[:, k]) if k else 0.0
        variance = by_chain.var(axis=-1, ddof=1) / _CHAINS
        return by_chain.mean(axis=-1) + self._noise_in_target(), variance

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.predict_with_variance(xs, ys)[0]
