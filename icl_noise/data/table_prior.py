"""A prior of made-up tables, and a label noise to train on with it. Neither uses a real table.

Training a network on such a prior, so that it learns real tables in context, is TabPFN's idea
(Hollmann et al., arXiv 2207.01848). nanoTabPFN (arXiv 2511.03634) is a small version of TabPFN.
"""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import Inputs
from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array, Mask, Part, Streams
from icl_noise.data.tasks import Task
from icl_noise.values import Share

# A table has this many rows beyond those of its prompt, and is standardised over all of them.
_FURTHER_ROWS = 128
_HIDDEN_UNITS = 8
# The label is scaled given its weights along this many principal components of the features.
_LEADING_COMPONENTS = 2
_LEAST_RESIDUAL_VARIANCE = 1e-5


def _draw_levels(rng: Generator, count: int, chance: float, low: float, high: float) -> Array:
    """Return a level for each of `count` prompts: uniform with this `chance`, and otherwise 0."""
    return (rng.random((count, 1)) < chance) * rng.uniform(low, high, (count, 1))


def _standardise(columns: Array) -> Array:
    """Give each table's columns mean 0 and variance 1. A constant column becomes 0."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-6))


def _draw_correlated(rng: Generator, count: int, rows: int, dims: int) -> Array:
    """Return Gaussian columns of variance 1, from independent to nearly equal."""
    spectrum = np.arange(1.0, dims + 1) ** -rng.uniform(0, 1.6, (count, 1))
    mixing = spectrum[..., None] * np.linalg.qr(rng.standard_normal((count, dims, dims)))[0]
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    return np.asarray(rng.standard_normal((count, rows, dims)) @ mixing)


def _draw_columns(rng: Generator, rows: int, is_used: Mask) -> Array:
    """Return standardised columns, of which some are skewed, binary or one-hot."""
    (count, dims), widths = is_used.shape, is_used.sum(axis=1, keepdims=True)
    gaussian = _draw_correlated(rng, count, rows, dims)
    offsets = 0.7 * rng.standard_normal((count, 1, dims))

    is_skewed = rng.random((count, dims)) < _draw_levels(rng, count, 0.7, 0, 1)
    skews = rng.uniform(0.2, 1, (count, 1, dims)) * rng.choice([-1, 1, 1, 1], (count, 1, dims))
    columns = np.where(is_skewed[:, None], np.exp(skews * gaussian) / skews, gaussian)

    is_binary = rng.random((count, dims)) < _draw_levels(rng, count, 0.5, 0, 0.6)
    columns = np.where(is_binary[:, None], gaussian > offsets, columns)

    for _ in range(2):  # at most two categories, each on neighbouring columns
        levels = rng.integers(3, 7, (count, 1))
        place = np.arange(dims) - (rng.random((count, 1)) * (widths - levels + 1)).astype(int)
        has_category = (rng.random((count, 1)) < 0.25) & (levels < widths)
        is_level = (has_category & (place >= 0) & (place < levels))[:, None]
        scores = np.where(is_level, gaussian + offsets, -np.inf)
        columns = np.where(is_level, scores == scores.max(axis=2, keepdims=True), columns)
    return _standardise(columns) * is_used[:, None]


class _Tables(NamedTuple):
    """A batch of tables. A row's `score` is Gaussian given the rest, and decides its label."""

    xs: Array
    scores: Array
    leading_part: Array
    """The part of each score that comes from the leading principal components."""
    other_features: Array
    """The other components. Their weights are standard normal."""
    residual_variance: Array
    skew: Array
    has_classes: Mask
    threshold: Array
    """With classes, the score above which the label is 1."""

    def expect_labels(self, mean: Array, variance: Array) -> Array:
        """Return the expected label of a Gaussian score. At variance 0 that is the label."""
        from scipy.special import erf

        numbers = (mean + self.skew * (mean**2 + variance - 1)) / np.sqrt(1 + 2 * self.skew**2)
        classes = erf((mean - self.threshold) / np.sqrt(2 * variance + 1e-300))
        return np.where(self.has_classes, classes, numbers)


class TablePrior(Task):
    """Each prompt is rows of its own table, which has 1 to `dim` standardised columns."""

    name: ClassVar[str] = "table_prior"
    unexplained: Share = 1.0
    """The largest share of a label's variance that no column explains."""
    nonlinear: Share = 0.4
    """The largest share of the explained variance that comes from ReLU units."""
    irrelevant: Share = 0.6
    """The largest share of the columns that have no weight."""
    two_classes: Share = 0.15
    """The share of the tables whose label is -1 or 1."""

    @property
    def has_expected_labels(self) -> bool:
        return type(self) is TablePrior  # a subclass may draw its labels in another way

    def _draw_features(self, rng: Generator, columns: Array, is_used: Mask) -> Array:
        """Return the features in which the label is linear: weighted columns and ReLU units."""
        count, dims = is_used.shape
        sizes = np.exp(rng.random((count, 1)) * rng.standard_normal((count, dims))) * is_used
        is_relevant = rng.random((count, dims)) >= self.irrelevant * rng.random((count, 1))
        sizes *= is_relevant | (sizes == sizes.max(axis=1, keepdims=True))
        weighted = columns * (sizes / np.linalg.norm(sizes, axis=1, keepdims=True))[:, None]
        directions = _standardise(weighted @ rng.standard_normal((count, dims, _HIDDEN_UNITS)))
        biases = 0.5 * rng.standard_normal((count, 1, _HIDDEN_UNITS))
        units = _standardise(np.maximum(directions + biases, 0)) / _HIDDEN_UNITS**0.5
        share = self.nonlinear * rng.random((count, 1, 1)) ** 2
        return np.concatenate([(1 - share) ** 0.5 * weighted, share**0.5 * units], axis=2)

    def _draw_tables(self, count: int, stage: Stage, streams: Streams) -> _Tables:
        rng, rows = streams.open(Part.INPUTS), stage.points + _FURTHER_ROWS
        widths = 1 + (stage.dims * rng.random((count, 1)) ** 1.3).astype(int)
        is_used = np.arange(stage.dims) < widths
        columns = _draw_columns(rng, rows, is_used)

        rng = streams.open(Part.FUNCTIONS)
        features = self._draw_features(rng, columns, is_used)
        variances, axes = np.linalg.eigh(features.mT @ features / rows)
        # Drawn on the features and then turned, since an eigenvector's sign is arbitrary.
        weights = (rng.standard_normal((count, 1, variances.shape[1])) @ axes)[:, 0]
        is_leading = np.arange(variances.shape[1]) >= variances.shape[1] - _LEADING_COMPONENTS
        # A real table is standardised, so its label's variance is 1, and not just 1 on average.
        # Scaling by the leading weights alone nearly achieves that, and keeps the rest Gaussian.
        explained = (variances * np.where(is_leading, weights**2, 1)).sum(axis=1, keepdims=True)
        unexplained = self.unexplained * rng.random((count, 1)) ** 1.5
        scale = np.sqrt((1 - unexplained) / np.maximum(explained, 1e-12))
        components = features[:, : stage.points] @ axes * scale[..., None]
        terms = components * weights[:, None]
        residual_variance = np.maximum(unexplained, _LEAST_RESIDUAL_VARIANCE)
        residuals = residual_variance**0.5 * rng.standard_normal((count, stage.points))
        return _Tables(
            xs=np.pad(columns[:, : stage.points], ((0, 0), (0, 0), (0, self.dim - stage.dims))),
            scores=terms.sum(axis=2) + residuals,
            leading_part=terms[..., is_leading].sum(axis=2),
            other_features=components[..., ~is_leading],
            residual_variance=residual_variance,
            skew=_draw_levels(rng, count, 0.4, -0.1, 0.3),
            has_classes=rng.random((count, 1)) < self.two_classes,
            threshold=0.6 * rng.standard_normal((count, 1)),
        )

    def draw(
        self, count: int, stage: Stage, streams: Streams, inputs: Inputs
    ) -> tuple[Array, Array]:
        tables = self._draw_tables(count, stage, streams)
        return tables.xs, tables.expect_labels(tables.scores, np.zeros(1))

    def expect_labels(self, count: int, stage: Stage, streams: Streams) -> Array:
        """Return each label's expectation, given the earlier scores and its table's settings.

        That is more than a network sees, so it is a training target with the label's expected
        gradient, and with less noise than the label.
        """
        tables = self._draw_tables(count, stage, streams)
        covariance = tables.other_features @ tables.other_features.mT
        covariance += tables.residual_variance[..., None] * np.eye(stage.points)
        # With L L' the covariance and L z the centred scores, score k is L_kk z_k from its mean.
        factor = np.linalg.cholesky(covariance)
        whitened = np.linalg.solve(factor, (tables.scores - tables.leading_part)[..., None])
        stds = factor.diagonal(axis1=1, axis2=2)
        return tables.expect_labels(tables.scores - stds * whitened[..., 0], stds**2)

    def mean_square(self, live_dims: int) -> float:
        return 1.0


class Varied(Noise):
    """Each prompt draws its own Gaussian level and its own outliers, and may get neither.

    A prompt whose labels are all -1 or 1 gets flips in their place. The mean square therefore
    depends on the task, and defining `corrupt_both` has it measured for each test.
    """

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        count = len(clean)
        level = _draw_levels(rng, count, 0.5, 0, 1.5)
        is_outlier = rng.random(clean.shape) < _draw_levels(rng, count, 0.4, 0, 0.25)
        outlier_size = rng.uniform(2, 10, (count, 1))
        stds = sigma * np.hypot(level, is_outlier * outlier_size)
        numbers = clean + stds * rng.standard_normal(clean.shape)
        flip_chance = min(sigma, 1) * _draw_levels(rng, count, 0.6, 0, 0.4)
        classes = np.where(rng.random(clean.shape) < flip_chance, -clean, clean)
        has_classes = (np.abs(clean) == 1).all(axis=1, keepdims=True)
        return xs, np.where(has_classes, classes, numbers)
