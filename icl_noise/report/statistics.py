"""Which statistic of the errors a figure or table shows, and what it must say about that."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from icl_noise.errors import UserError
from icl_noise.store.sweeps import JobRecord

Measure = Literal["error", "median", "excess"]

FLOOR = "posterior_mean"
MEDIAN_NOTE = "Where the noise's variance is infinite, these are medians over prompts, not means."
SMALLEST = 1e-30
"""Least squares is exact without noise, and logarithms of its error must stay finite."""


def at_k(rows: pd.DataFrame, k: int | None) -> pd.DataFrame:
    """By default at each cell's last k."""
    if rows.empty:
        raise UserError("there are no results")
    if (found := rows[rows.k == (rows["eval.points"] - 1 if k is None else k)]).empty:
        raise UserError(f"no result is at k={k}: k runs from {rows.k.min()} to {rows.k.max()}")
    return found


def as_medians(rows: pd.DataFrame) -> pd.DataFrame:
    """A difference of medians has no interval over prompts."""
    return rows.assign(
        error=rows["median"],
        ci_low=rows.median_low,
        ci_high=rows.median_high,
        **dict.fromkeys(("excess", "excess_low", "excess_high"), rows.median_excess),
    )


def as_excess(rows: pd.DataFrame) -> pd.DataFrame:
    """The other predictors' rows that have a floor, with the excess in the error's place."""
    rows = rows[rows.excess.notna() & (rows.predictor != FLOOR)]
    return rows.assign(error=rows.excess, ci_low=rows.excess_low, ci_high=rows.excess_high)


def without_false_intervals(rows: pd.DataFrame, medians: "bool | pd.Series[bool]") -> pd.DataFrame:
    """Empties the interval of a difference of medians that has no seeds to vary over."""
    none = (rows.ci_low == rows.ci_high) & medians
    return rows.assign(ci_low=rows.ci_low.mask(none), ci_high=rows.ci_high.mask(none))


def measured(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """With the measure as `error`. One infinite variance makes all medians, so that none mix."""
    if measure == "median" or rows.infinite_variance.any():
        rows = as_medians(rows)
    return as_excess(rows) if measure == "excess" else rows


def models_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("is_model", ascending=False, kind="stable")


def left_out(jobs: Sequence[JobRecord]) -> list[str]:
    return list(dict.fromkeys(one.note for job in jobs for one in job.left_out))


def loss_statistic(jobs: Sequence[JobRecord]) -> str:
    """How the steps of a window are combined."""
    return "median" if any(job.median_loss for job in jobs) else "mean"


def floor_note(rows: pd.DataFrame, medians: bool) -> str:
    """What the caption of an excess says. `rows` are results as they were read."""
    if medians:
        return (
            "The excess is a predictor's median error less that of the posterior mean, which need "
            "not have the lowest median. Its interval covers seeds, and not the choice of prompts."
        )
    words = "The floor is the posterior mean's error on the same prompts"
    if not (own := rows.floor_error / rows.floor)[rows.floor_error > 0].empty:
        return f"{words}; where it is sampled, its own error adds at most {own.max():.1%} to it."
    return f"{words}, and is exact."
