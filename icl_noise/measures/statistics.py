"""Mean, median and bootstrap interval over prompts: arrays in, arrays out."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.streams import Array

DRAWS = 1_000
LEVEL = 0.9
_ROWS = 1_024
_NORMAL_QUANTILE = NormalDist().inv_cdf((1 + LEVEL) / 2)


def bootstrap_means(errors: NDArray[Any]) -> Array:
    """`DRAWS` resampled means of the rows, in time and memory linear in their number.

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


def _median_and_interval(errors: NDArray[Any]) -> list[Array]:
    """The ends are order statistics, so the interval holds whatever the tails are."""
    count = len(errors)
    # How many values lie below the true median is binomial.
    rank = max(0, math.floor((count - 1 - _NORMAL_QUANTILE * math.sqrt(count)) / 2))
    ranks = [(count - 1) // 2, count // 2, rank, count - 1 - rank]
    picked = np.partition(errors, ranks, axis=0)[ranks]
    return [part.astype(np.float64) for part in (picked[:2].mean(axis=0), *picked[2:])]


def summarise(errors: NDArray[Any]) -> dict[str, Array]:
    """Statistics over the first axis. The mean's interval is the percentile one."""
    median, median_low, median_high = _median_and_interval(errors)
    low, high = np.quantile(bootstrap_means(errors), [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return {
        "error": errors.mean(axis=0, dtype=np.float64),
        "median": median,
        "ci_low": low,
        "ci_high": high,
        "median_low": median_low,
        "median_high": median_high,
    }
