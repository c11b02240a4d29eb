"""Posterior means that are sampled: under noise that is not Gaussian, and for classes."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.random import Generator

from icl_noise.data import Exponential, Laplace, StudentT, Uniform
from icl_noise.data.streams import Array
from icl_noise.predictors import chains
from icl_noise.predictors.base import Chains
from icl_noise.predictors.classifiers import logistic_weights
from icl_noise.predictors.spectrum import Spectrum

# Rows times demonstrations times rank, of the chains that run together.
_AT_ONCE = 2**19
# Stands for a chance of 0 or 1, so that a chain that starts on a wrong side can leave it.
_LEAST_CHANCE = 1e-12


class Sampled(Chains):
    """For Gaussian weights."""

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

    def by_chain(self, xs: Array, ys: Array, queries: Array) -> Array:
        """Weights that no demonstration constrains keep their mean of 0."""
        if not xs.shape[1]:
            return np.full((len(xs), self.chains), self._noise_in_target())
        rng, estimates, std = np.random.default_rng(xs.shape[1]), [], self.cell.task.std_of_weights
        spectrum = Spectrum.of(std * xs, std * queries)
        design = spectrum.left * spectrum.values[:, None]
        at_once = max(1, _AT_ONCE // (self.chains * design[0].size))
        for start in range(0, len(xs), at_once):
            rows = np.arange(len(xs))[start : start + at_once].repeat(self.chains)
            burnt = round(self.burn_in * self.sweeps)
            kept = islice(self._chain(design[rows], ys[rows], rng), burnt, self.sweeps)
            estimates.append((sum(kept) * spectrum.query[rows]).sum(axis=1) / (self.sweeps - burnt))
        means: Array = np.concatenate(estimates).reshape(-1, self.chains)
        return means + self._noise_in_target()


class SampledClass(Chains):
    """For the sign of `w . x`, with each label flipped with the chance sigma."""

    def by_chain(self, xs: Array, ys: Array, queries: Array) -> Array:
        (prompts, k, dim), flipped = xs.shape, self.cell.sigma
        if not k:
            return np.zeros((prompts, self.chains))
        chance = min(max(flipped, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        ys, rng = ys if chance <= 0.5 else -ys, np.random.default_rng(k)
        scale = np.sqrt(np.mean(xs**2))
        start = logistic_weights(xs / scale, ys, 1e-3 if flipped in (0, 1) else 1.0)
        start += 1e-9 * rng.standard_normal(start.shape)  # contradictions can leave it at 0
        start *= dim**0.5 / np.linalg.norm(start, axis=1, keepdims=True)
        points = np.concatenate([xs * ys[..., None], queries[:, None]], axis=1)
        odds = abs(math.log(chance / (1 - chance)))
        # The posterior's width in any one direction falls as the dimension rises.
        steps = self.sweeps * max(2, dim // 2)
        circles = chains.great_circles(points, start, self.chains, odds, rng)
        kept = islice(circles, burnt := round(self.burn_in * steps), steps)
        means: Array = np.asarray(sum(kept)) / (steps - burnt)
        return means * (1 - 2 * flipped if self.cell.target == "noisy" else 1)
