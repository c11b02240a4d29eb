"""90% intervals that cover seeds and prompts.

Seeds share their prompts, so more seeds do not shrink the prompts' part. The two parts are found
apart and added in quadrature; the seeds' part is Student's t interval.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from icl_noise.data.streams import Array

SMALLEST = 1e-30
"""Errors are raised to at least this, so that an exact solver's have a finite logarithm."""
_UPPER = 0.95


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def _compute_half_width(values: Array) -> float:
    if len(values) < 2:
        return 0.0
    return float(stdtrit(len(values) - 1, _UPPER) * values.std(ddof=1) / math.sqrt(len(values)))


def jackknife(statistic: Array) -> Interval:
    """Return the jackknife interval of a smooth function of the rows of `leave_one_out`.

    `statistic` is `(seeds, 1 + batches)`. Its terms share seeds and prompts, so they are paired.
    """
    value, *left_out = statistic.mean(axis=0)
    batches = len(left_out)
    error = math.sqrt((batches - 1) * np.var(left_out))
    half = math.hypot(stdtrit(batches - 1, _UPPER) * error, _compute_half_width(statistic[:, 0]))
    return Interval(float(value), value - half, value + half)


def ratio(log_ratio: Array) -> Interval:
    """Return a ratio's interval from its logarithm, on which scale heavy tails matter least."""
    with np.errstate(over="ignore"):
        return Interval(*np.exp(jackknife(log_ratio)).tolist())


def combine_bootstraps(values: Array, draws: Array) -> Interval:
    """Return the geometric mean over seeds, whose bootstrap `draws` share their resamples."""
    logs = np.log(values)
    low, high = np.quantile(np.log(draws).mean(axis=0), [1 - _UPPER, _UPPER]) - logs.mean()
    below, above = (
        math.hypot(part, _compute_half_width(logs)) for part in (min(low, 0), max(high, 0))
    )
    return Interval(*np.exp(logs.mean() + np.array([0, -below, above])).tolist())


def average_seeds(
    rows: pd.DataFrame, keys: Sequence[str], limits: tuple[float, float] = (-math.inf, math.inf)
) -> pd.DataFrame:
    """Average `error` over rows with equal `keys`. The prompts' part is their mean half-width."""
    by = rows.groupby(list(keys), dropna=False, sort=False)
    mean, count = by[["error", "ci_low", "ci_high"]].mean(), by.size()
    seeds = (by["error"].sem() * stdtrit((count - 1).clip(lower=1), _UPPER)).fillna(0.0)
    below = ((mean.error - mean.ci_low) ** 2 + seeds**2) ** 0.5
    above = ((mean.ci_high - mean.error) ** 2 + seeds**2) ** 0.5
    low, high = (mean.error - below).clip(*limits), (mean.error + above).clip(*limits)
    return mean.assign(ci_low=low, ci_high=high).reset_index()


def compare_medians(rows: pd.DataFrame) -> pd.DataFrame:
    """Put log(median / reference_median) and its interval in the place of `error`.

    The two medians count as independent. They share prompts, so the interval errs wide.
    """
    ends = ["median_low", "median", "median_high"]
    both = rows[[*ends, *(f"reference_{end}" for end in ends)]].clip(lower=SMALLEST)
    low, mid, high, ref_low, ref, ref_high = np.log(both.to_numpy()).T
    below, above = np.hypot(mid - low, ref_high - ref), np.hypot(high - mid, ref - ref_low)
    return rows.assign(error=mid - ref, ci_low=mid - ref - below, ci_high=mid - ref + above)


class ThresholdEstimate(NamedTuple):
    """The largest sigma that meets a criterion, searched for from `low` to `high`.

    0 stands for "met nowhere in that range", and infinity for "met at its top". The value is NaN
    where some seeds are outside the range and others are not.
    """

    sigma: Interval
    low: float
    high: float

    @classmethod
    def from_searches(cls, searches: Sequence[Any]) -> Self:
        """Combine the stored search of each seed."""
        low, high = (searches[0]["spec"][end] for end in ("low", "high"))

        def mark_beyond(sigma: float) -> float:
            return 0.0 if sigma <= low else math.inf if sigma >= high else float(sigma)

        values, draws = (np.array([s[key] for s in searches]) for key in ("sigma", "draws"))
        seeds = list(map(mark_beyond, values))
        # A draw at an end of the range is only a bound. Where 5% are, the interval is open.
        ends = np.quantile(draws, [0.05, 0.95], axis=1, method="nearest")
        lowest, highest = mark_beyond(ends[0].min()), mark_beyond(ends[1].max())
        if all(0 < sigma < math.inf for sigma in seeds):
            value, left, right = combine_bootstraps(values, draws)
            left, right = (0.0 if lowest == 0 else left), (highest if highest > high else right)
            return cls(Interval(value, mark_beyond(left), mark_beyond(right)), low, high)
        value = seeds[0] if len(set(seeds)) == 1 else math.nan
        return cls(Interval(value, min(lowest, *seeds), max(highest, *seeds)), low, high)

    def _format_sigma(self, sigma: float) -> str:
        if sigma == 0:
            return f"< {self.low:.3g}"
        return f"> {self.high:.3g}" if math.isinf(sigma) else f"{sigma:#.3g}"

    def __str__(self) -> str:
        value, low, high = map(self._format_sigma, self.sigma)
        if math.isnan(self.sigma.value):
            return f"{low} to {high} by seed"
        return value if low == high and value[0] in "<>" else f"{value} [{low}, {high}]"
