"""Means, medians and their intervals: over independent prompts, or over folds of a file's rows."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.streams import Array
from icl_noise.store.batches import compute_batch_means, compute_batch_sizes, leave_one_out

DRAWS = 1_000
LEVEL = 0.9
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
_ROWS = 1_024
_NORMAL_QUANTILE = NormalDist().inv_cdf(TAILS[1])


def bootstrap_means(errors: NDArray[Any]) -> Array:
    """Return `DRAWS` resampled means of the rows, in time and memory linear in their number.

    A resample is drawn in two exact stages: how many picks fall in each slab of rows, then which.
    It depends on the number of rows alone, so all predictors and cells get the same resamples.
    """
    rng = np.random.default_rng(0)
    slabs = [errors[start : start + _ROWS] for start in range(0, len(errors), _ROWS)]
    shares = [len(slab) / len(errors) for slab in slabs]
    sums = np.zeros((DRAWS, errors[0].size))
    for slab, picks in zip(slabs, rng.multinomial(len(errors), shares, DRAWS).T, strict=True):
        flat = np.repeat(np.arange(DRAWS) * len(slab), picks)
        flat += rng.integers(len(slab), size=len(flat))
        counts = np.bincount(flat, minlength=DRAWS * len(slab)).reshape(DRAWS, -1)
        sums += counts.astype(np.float64) @ slab.reshape(len(slab), -1).astype(np.float64)
    return sums.reshape(DRAWS, *errors.shape[1:]) / len(errors)


def _compute_deviations(values: NDArray[Any], folds: int) -> Array:
    """Return `(folds, ...)` jackknife deviations, whose squares sum to the mean's variance."""
    means = compute_batch_means(values.reshape(len(values), -1), folds)
    others = leave_one_out(means, compute_batch_sizes(len(values), folds))[1:]
    deviations = (others - others.mean(axis=0)) * math.sqrt((folds - 1) / folds)
    return np.asarray(deviations.reshape(folds, *values.shape[1:]))


def _compute_half_width(values: NDArray[Any], folds: int) -> Array:
    from scipy.special import stdtrit

    error = np.linalg.norm(_compute_deviations(values, folds), axis=0)
    return np.asarray(stdtrit(folds - 1, TAILS[1]) * error)


def resample_means(errors: Array, folds: int | None) -> Array:
    """Resample the mean: by bootstrap, or over folds by Student's t, as folds are few."""
    if folds is None:
        return bootstrap_means(errors)
    rng = np.random.default_rng(0)
    widths = np.sqrt((folds - 1) / rng.chisquare(folds - 1, (DRAWS, 1)))
    moves = rng.standard_normal((DRAWS, folds)) * widths @ _compute_deviations(errors, folds)
    return np.asarray(errors.mean(axis=0) + moves)


def summarise_errors(errors: NDArray[Any], folds: int | None = None) -> dict[str, Array]:
    """Return the mean and the median over the first axis, each with its interval.

    The ends of the median's interval are order statistics, which suit any tails. Their ranks follow
    from the share of errors below the median: it is binomial, or gets a jackknife over the folds.
    """
    ordered, last = np.sort(errors, axis=0), len(errors) - 1
    mean = errors.mean(axis=0, dtype=np.float64)
    median = ordered[[last // 2, (last + 1) // 2]].mean(axis=0).astype(np.float64)
    if folds:
        half = _compute_half_width(errors, folds)
        low, high = np.clip([mean - half, mean + half], ordered[0], ordered[-1])
        rank = (0.5 - _compute_half_width(errors <= median, folds)) * last
    else:
        low, high = np.quantile(bootstrap_means(errors), TAILS, axis=0)
        rank = np.full(mean.shape, (last - _NORMAL_QUANTILE * math.sqrt(len(errors))) / 2)
    rank = rank.clip(min=0).astype(int)
    ends = np.take_along_axis(ordered, np.stack([rank, last - rank]), axis=0).astype(np.float64)
    return {
        "error": mean,
        "median": median,
        "ci_low": low,
        "ci_high": high,
        "median_low": ends[0],
        "median_high": ends[1],
    }
