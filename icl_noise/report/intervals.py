"""90% intervals that cover seeds and prompts.

Seeds share their prompts, so more seeds do not shrink the prompts' part. The two parts are found
apart and added in quadrature; the seeds' part is Student's t interval.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from icl_noise.data.streams import Array

_UPPER = 0.95


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def _seeds_part(values: Array) -> float:
    if len(values) < 2:
        return 0.0
    return float(stdtrit(len(values) - 1, _UPPER) * values.std(ddof=1) / math.sqrt(len(values)))


def jackknife(statistic: Array) -> Interval:
    """`statistic` is `(seeds, 1 + batches)`: any smooth function of `leave_one_out`'s rows.

    It is worked out within each seed and on the same prompts, so comparisons are paired in both.
    """
    value, *others = statistic.mean(axis=0)
    batches = len(others)
    error = math.sqrt((batches - 1) * np.var(others))
    half = math.hypot(stdtrit(batches - 1, _UPPER) * error, _seeds_part(statistic[:, 0]))
    return Interval(float(value), value - half, value + half)


def ratio(log_ratio: Array) -> Interval:
    """A ratio from its logarithm, on which scale heavy tails matter least."""
    with np.errstate(over="ignore"):
        return Interval(*np.exp(jackknife(log_ratio)).tolist())


def of_draws(values: Array, draws: Array) -> Interval:
    """The geometric mean over seeds of `values`, whose bootstrap `draws` share their resamples."""
    logs = np.log(values)
    low, high = np.quantile(np.log(draws).mean(axis=0), [1 - _UPPER, _UPPER]) - logs.mean()
    below, above = (math.hypot(part, _seeds_part(logs)) for part in (min(low, 0), max(high, 0)))
    return Interval(*np.exp(logs.mean() + np.array([0, -below, above])).tolist())


def over_seeds(rows: pd.DataFrame, keys: Sequence[str], lowest: float = 0) -> pd.DataFrame:
    """The mean `error` of rows with equal `keys`. The prompts' part is their mean half-width."""
    by = rows.groupby(list(keys), dropna=False, sort=False)
    mean, count = by[["error", "ci_low", "ci_high"]].mean(), by.size()
    seeds = (by["error"].sem() * stdtrit((count - 1).clip(lower=1), _UPPER)).fillna(0.0)
    below = ((mean.error - mean.ci_low) ** 2 + seeds**2) ** 0.5
    above = ((mean.ci_high - mean.error) ** 2 + seeds**2) ** 0.5
    band = mean.assign(ci_low=(mean.error - below).clip(lower=lowest), ci_high=mean.error + above)
    return band.reset_index()
