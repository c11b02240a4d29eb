"""Mean, median and bootstrap interval over prompts: arrays in, arrays out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.streams import Array

DRAWS = 1_000
LEVEL = 0.9
_ROWS = 1_024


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


def summarise(errors: NDArray[Any]) -> dict[str, Array]:
    """Statistics over the first axis. The interval is the percentile one, for the mean."""
    low, high = np.quantile(bootstrap_means(errors), [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return {
        "error": errors.mean(axis=0, dtype=np.float64),
        "median": np.median(errors, axis=0).astype(np.float64),
        "ci_low": low,
        "ci_high": high,
    }
