"""Bayesian ridge with Student-t noise, for columns and labels that are standardised.

The label is `w . x` plus noise, with `w ~ N(0, r I / d)` for `d` columns. The columns have variance
1, so `r` is the share of the label's variance that they explain on average. The noise's squared
scale is the remainder, `1 - r`, plus the variance of whatever was added to the labels. There is no
intercept, since the columns and the clean label have mean 0.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from icl_noise.data.streams import Array
from icl_noise.predictors.base import FittedAtEachK, Oracle
from icl_noise.predictors.solvers import Spectrum
from icl_noise.specs import EvalSpec

_ITERATIONS = 12


class Prior(NamedTuple):
    """A grid of pairs `(explained, noise_variance)`, and apart from it the degrees of freedom."""

    explained: Array
    noise_variance: Array
    """The square of the Student-t noise's scale."""
    log_probability: Array
    """The log probability of each pair, up to a constant."""
    degrees_of_freedom: Array
    """Each is equally likely."""


def build_prior() -> Prior:
    """Build the prior: a uniform explained share, and added noise with probability 1/2."""
    # Even steps in the log odds reach a share of 0.9999, for labels that are nearly exact.
    shares = 1 / (1 + np.exp(-np.arange(-3.0, 10.0)))
    sigmas = np.geomspace(0.25, 64, 9)
    sigma_weights = 1 / (1 + sigmas)
    probability = np.outer(shares * (1 - shares), [sigma_weights.sum(), *sigma_weights])
    explained, added = np.meshgrid(shares, [0, *sigmas], indexing="ij")
    return Prior(
        explained=explained.ravel(),
        noise_variance=(1 - explained + added**2).ravel(),
        log_probability=np.log(probability).ravel(),
        degrees_of_freedom=np.array([2.0, 4.0, 8.0, 50.0]),
    )


def _fit_weights(
    xs: Array, ys: Array, precisions: Array, penalties: Array, prior: Prior
) -> tuple[Array, Array]:
    """Average ridge fits over the prior's grid, given each demonstration's relative precision.

    Return the weights' mean, and each residual's expected square over the noise's variance.
    `penalties` is `(prompts, grid)`. In the eigenbasis one decomposition serves the whole grid.
    """
    eigenvalues, basis = np.linalg.eigh(xs.mT @ (precisions[..., None] * xs))
    rotated = xs @ basis
    moments = (precisions * ys)[:, None] @ rotated
    inverses = 1 / (eigenvalues.clip(min=0)[:, None] + penalties[..., None])
    means = inverses * moments

    misfit = (precisions * ys**2).sum(axis=1, keepdims=True) - (means * moments).sum(axis=2)
    log_determinant = ys.shape[1] * np.log(prior.noise_variance)
    log_determinant = log_determinant - np.log(inverses * penalties[..., None]).sum(axis=2)
    log_evidence = -(log_determinant + misfit / prior.noise_variance) / 2
    posterior = scipy.special.softmax(prior.log_probability + log_evidence, axis=1)[:, None]

    # E[(y - w . x)^2 / variance], expanded so that no array has both the grid and k as axes.
    scaled = posterior / prior.noise_variance
    squares = scaled.sum(axis=2) * ys**2 - 2 * ys * (scaled @ means @ rotated.mT)[:, 0]
    squares += (rotated @ (means.mT * scaled @ means) * rotated).sum(axis=2)
    squares += (posterior @ inverses @ rotated.mT**2)[:, 0]
    return (posterior @ means @ basis.mT)[:, 0], squares.clip(min=0)


def _estimate_precisions(squares: Array, degrees_of_freedom: Array) -> Array:
    """Return each demonstration's relative precision, averaged over the degrees of freedom."""
    degrees, squares = degrees_of_freedom[:, None], squares[:, None]
    log_density = scipy.stats.t.logpdf(0, degrees) - (degrees + 1) / 2 * np.log1p(squares / degrees)
    posterior = scipy.special.softmax(log_density.sum(axis=2, keepdims=True), axis=1)
    return np.asarray((posterior * (degrees + 1) / (degrees + squares)).sum(axis=1))


def predict_queries(xs: Array, ys: Array, queries: Array, prior: Prior) -> Array:
    """Approximate each query's posterior mean by variational Bayes.

    Student-t noise is Gaussian noise with a random precision for each demonstration. The fit
    alternates between the weights with the prior's grid, and those precisions.
    """
    # A column that is zero throughout a prompt is padding, and gets no share of the variance.
    columns = np.count_nonzero(xs.any(axis=1) | (queries != 0), axis=1).clip(min=1)
    penalties = columns[:, None] * prior.noise_variance / prior.explained
    spectrum = Spectrum.decompose(xs, queries)
    reduced = spectrum.left * spectrum.values[:, None]  # at most k columns
    squares = ys**2  # the labels' scale is known, so gross outliers stand out from the start
    for _ in range(_ITERATIONS):
        precisions = _estimate_precisions(squares, prior.degrees_of_freedom)
        weights, squares = _fit_weights(reduced, ys, precisions, penalties, prior)
    return np.asarray((weights * spectrum.query).sum(axis=1))


class BayesianRidge(Oracle, FittedAtEachK):
    """Bayesian ridge that is told the clean label's scale, and nothing about the noise."""

    name: ClassVar[str] = "bayesian_ridge"

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return "it is for labels that are numbers" if cell.task.classifies else None

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        scale = self._cell.label_std if self._cell else 1.0
        labels = np.asarray(ys, dtype=np.float64) / scale
        return scale * predict_queries(xs, labels, queries, build_prior())
