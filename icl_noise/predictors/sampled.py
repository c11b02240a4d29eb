"""Posterior means that are sampled: under noise that is not Gaussian, and for classes."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from icl_noise.data import Exponential, Laplace, StudentT, Uniform
from icl_noise.data.streams import Array, Mask
from icl_noise.predictors import chains
from icl_noise.predictors.base import PREDICTION, Answers, FittedAtEachK, Oracle, WithDiagnostics
from icl_noise.predictors.solvers import Spectrum, logistic_weights
from icl_noise.store.results import TOLERANCE

OWN_ERROR = "own_error"

_CHAINS = 4
# Orthogonal contrasts of the chains, each with the variance of their mean. Two choose the prompts
# to run again. The third reports the error, which the others would understate once they had chosen.
_CONTRASTS = np.array([[1, -1, 1, -1], [1, -1, -1, 1], [1, 1, -1, -1]]).T / _CHAINS
# What sampling may move a floor by, as a share of it, before chains are run again.
_AIM = 0.5 * TOLERANCE
_LONGER, _ROUNDS = 4, 3
# What a round may cost, in units of the first run.
_BUDGET = 8
_USUAL_PROMPTS, _NORMAL_QUANTILE = 1_280, 1.645
# Prompts times points times features, of the chains that run together.
_AT_ONCE = 2**17
# Stands for a chance of 0 or 1, so that a chain that starts on a wrong side can leave it.
_LEAST_CHANCE = 1e-12


def _moved(own: Array, product: Array, prompts: int) -> Array:
    """How far sampling may move a mean error, from the means of own errors and own times whole.

    It adds the first, and a term of mean 0 that is large if a few prompts hold most of the error.
    With few prompts that term is counted as at the usual number: their own interval covers it.
    """
    return np.asarray(own + _NORMAL_QUANTILE * np.sqrt(4 * product / max(prompts, _USUAL_PROMPTS)))


def too_loose(own_errors: Array, errors: Array) -> Mask:
    """Whether sampling may have moved the mean of `errors`, over the first axis, by `TOLERANCE`."""
    moved = _moved(own_errors.mean(axis=0), (own_errors * errors).mean(axis=0), len(errors))
    return np.asarray(moved > TOLERANCE * errors.mean(axis=0))


def _kept(sweeps: Iterator[Array], burn_in: int) -> tuple[Array, Array]:
    """Each chain's mean, and the variance within a prompt's chains."""
    weight, *sums = np.asarray(sum(islice(sweeps, burn_in, 3 * burn_in))).reshape(4, -1, _CHAINS)
    mean, drawn, square = sums / weight
    return mean, (square - drawn**2).mean(axis=1).clip(min=0)


class Chains(Oracle, FittedAtEachK, WithDiagnostics):
    """The mean of independent Markov chains. Prompts on which they disagree get longer ones."""

    sweeps: int

    @abstractmethod
    def by_chain(
        self, xs: Array, ys: Array, queries: Array, burn_in: int, rng: Generator
    ) -> tuple[Array, Array]:
        """The chains' predictions `(prompts, chains)`, and the posterior's variance. k may be 0."""

    def _worst(self, squares: Array, variances: Array) -> NDArray[np.intp]:
        """The fewest prompts whose longer chains should meet `_AIM`, worst first."""
        order = np.argsort(-squares[:, :2].mean(axis=1) * (variances + variances.mean()))
        own = squares.mean(axis=1)[order]
        both = np.stack([own, own * variances[order]]) / len(own)
        removed = np.pad(both.cumsum(axis=1), ((0, 0), (1, 0))) * (1 - 1 / _LONGER)
        left = both.sum(axis=1, keepdims=True) - removed
        moved = _moved(left[0], left[1], self.cell.prompts)
        return order[: np.count_nonzero(moved > _AIM * variances.mean())]

    def _refined(self, xs: Array, ys: Array, queries: Array) -> Array:
        rng, at_once = np.random.default_rng(xs.shape[1]), 1 + _AT_ONCE // max(1, xs[0].size)
        means, variances = np.empty((len(xs), _CHAINS)), np.empty(len(xs))
        chosen = np.arange(len(xs))
        for length in (_LONGER**i for i in range(1 + _ROUNDS)):
            chosen = chosen[: max(1, _BUDGET * len(xs) // length)]
            for rows in np.split(chosen, range(at_once, len(chosen), at_once)):
                means[rows], variances[rows] = self.by_chain(
                    xs[rows], ys[rows], queries[rows], length * self.sweeps // 3, rng
                )
            if not len(chosen := self._worst((means @ _CONTRASTS) ** 2, variances)):
                break
        return means

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        """With an estimate of the squared distance from the exact posterior mean."""
        means = self._refined(xs[:, :-1], ys[:, :-1], xs[:, -1])
        own = (means @ _CONTRASTS[:, 2]) ** 2 / self.cell.unit()
        return {PREDICTION: means.mean(axis=1), OWN_ERROR: own}

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return np.asarray(self._refined(xs, ys, queries).mean(axis=1))


class Sampled(Chains):
    """For Gaussian weights."""

    def _chain(
        self, given: tuple[Array, Array, Array], burn_in: int, rng: Generator
    ) -> Iterator[Array]:
        noise, sigma = self.cell.noise, self.cell.sigma
        if isinstance(noise, Uniform):
            return chains.truncated(*given, *noise.bounds(sigma), 0.0, rng)
        if isinstance(noise, Exponential):
            return chains.truncated(*given, -sigma * noise.centred, math.inf, 1 / sigma, rng)
        precisions, scale = chains.student_precisions(1, 1), sigma
        if isinstance(noise, Laplace):
            precisions, scale = chains.laplace_precisions(1), sigma * math.sqrt(0.5)
        elif isinstance(noise, StudentT):
            precisions, scale = chains.student_precisions(noise.df, 1), noise.scale(sigma)
        return chains.scale_mixture(*given, precisions, scale, burn_in, rng)

    def _noise_in_target(self) -> float:
        """The mean of what the noise adds to the label that is to be predicted."""
        noise, sigma = self.cell.noise, self.cell.sigma
        if self.cell.target == "noisy" and isinstance(noise, Uniform):
            return sum(noise.bounds(sigma)) / 2
        if self.cell.target == "noisy" and isinstance(noise, Exponential):
            return sigma * (not noise.centred)
        return 0.0

    def by_chain(
        self, xs: Array, ys: Array, queries: Array, burn_in: int, rng: Generator
    ) -> tuple[Array, Array]:
        """Weights that no demonstration constrains keep their mean of 0 and their variance."""
        std = self.cell.task.std_of_weights
        prior = ((std * queries) ** 2).sum(axis=1)
        if not xs.shape[1]:
            return np.full((len(xs), _CHAINS), self._noise_in_target()), prior
        spectrum, rows = Spectrum.of(std * xs, std * queries), np.arange(len(xs)).repeat(_CHAINS)
        given = (spectrum.left * spectrum.values[:, None])[rows], ys[rows], spectrum.query[rows]
        means, variances = _kept(self._chain(given, burn_in, rng), burn_in)
        free = (prior - (spectrum.query**2).sum(axis=1)).clip(min=0)
        return means + self._noise_in_target(), variances + free


def _start(points: Array, log_odds: float, rng: Generator) -> Array:
    """Logistic regression's weights. From the prior, a chain at a small sigma sticks far away."""
    prompts, _, dim = points.shape
    penalty = max(math.exp(-log_odds), 1e-5) / dim
    start = logistic_weights(points[:, :-1], np.ones((prompts, 1)), penalty)
    start += 1e-9 * rng.standard_normal(start.shape)  # contradictions can leave it at 0
    return np.asarray(start * dim**0.5 / np.linalg.norm(start, axis=1, keepdims=True))


class SampledClass(Chains):
    """For the sign of `w . x`, with each label flipped with the chance sigma."""

    def by_chain(
        self, xs: Array, ys: Array, queries: Array, burn_in: int, rng: Generator
    ) -> tuple[Array, Array]:
        chance = min(max(self.cell.sigma, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        odds = math.log((1 - chance) / chance)
        points = np.concatenate([xs * math.copysign(1, odds) * ys[..., None], queries[:, None]], 1)
        points /= np.linalg.norm(points, axis=2, keepdims=True).clip(min=1e-300)
        cosines = points[:, :-1] @ points[:, -1:].mT
        if not odds or (np.abs(cosines) > 1 - 1e-12).all():  # on one line, `w` has just two sides
            means = np.tanh(abs(odds) / 2 * cosines.sum(axis=1)).repeat(_CHAINS, axis=1)
            variances = 1 - means[:, 0] ** 2
        else:
            # No two walls may coincide, as those of repeated inputs would.
            points += 1e-7 * rng.standard_normal(points.shape)
            points /= np.linalg.norm(points, axis=2, keepdims=True)
            # Without flips there is one mode, which holds the start.
            annealed = burn_in * (chance not in (_LEAST_CHANCE, 1 - _LEAST_CHANCE))
            start = _start(points, abs(odds), rng)
            sweeps = chains.billiards(points, start, _CHAINS, abs(odds), annealed, rng)
            means, variances = _kept(sweeps, burn_in)
        return means * (1 - 2 * chance if self.cell.target == "noisy" else 1), variances
