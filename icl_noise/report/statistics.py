"""Which statistic of the errors a figure or table shows, and what it must say about that."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from icl_noise.errors import UserError
from icl_noise.store.sweeps import JobRecord

Measure = str
"""One of `OF_EVERY_TASK`, or a task's own, such as accuracy."""
OF_EVERY_TASK = ("error", "median", "excess")
BETTER = {**dict.fromkeys((*OF_EVERY_TASK, "log_loss"), -1), "accuracy": 1}
"""Which way is better. That of a user's own measure is not known."""

FLOOR = "posterior_mean"
SMALLEST = 1e-30
"""Least squares is exact without noise, and logarithms of its error must stay finite."""


def at_k(rows: pd.DataFrame, k: int | None) -> pd.DataFrame:
    """By default at each cell's last k."""
    if rows.empty:
        raise UserError("there are no results")
    if (found := rows[rows.k == (rows.points - 1 if k is None else k)]).empty:
        raise UserError(f"no result is at k={k}: k runs from {rows.k.min()} to {rows.k.max()}")
    return found


def with_statistic(rows: pd.DataFrame, medians: "bool | pd.Series[bool]") -> pd.DataFrame:
    """With medians in the place of means where asked, and wherever there is no finite mean.

    A difference of medians has no interval over prompts.
    """
    medians = ~rows.finite_mean | medians
    names = {"error": "median", "ci_low": "median_low", "ci_high": "median_high"}
    names |= dict.fromkeys(("excess", "excess_low", "excess_high"), "median_excess")
    values = {mean: rows[mean].mask(medians, rows[median]) for mean, median in names.items()}
    return rows.assign(**values, statistic=np.where(medians, "median", "mean"))


def needs_medians(rows: pd.DataFrame, measure: Measure) -> bool:
    """Heavy tails in one cell make all medians, so that cells can be compared."""
    return measure == "median" or (measure in OF_EVERY_TASK and bool(rows.heavy_tails.any()))


def median_notes(rows: pd.DataFrame) -> list[str]:
    """Why `rows` are shown by medians, if any are."""
    notes = {
        "Where the noise's variance is infinite, these are medians over prompts, not means.": (
            rows.infinite_variance
        ),
        "Where a few prompts carry the mean, as for polynomials, these are medians over prompts.": (
            rows.heavy_tails & ~rows.infinite_variance
        ),
        "Where a mean error is infinite, tables give the median and figures a triangle.": (
            ~rows.finite_mean & ~rows.heavy_tails
        ),
    }
    return [note for note, applies in notes.items() if applies.any()]


def ratio_notes(rows: pd.DataFrame) -> list[str]:
    """`rows` come from `views.paired`."""
    statistic = rows.statistic.iloc[0]
    notes = [f"Each ratio is of {statistic} errors on the same prompts, and pairs equal seeds."]
    if not rows.has_ratio.all():
        notes.append("There is none where either error is 0, or has no finite mean.")
    return notes


def as_excess(rows: pd.DataFrame) -> pd.DataFrame:
    """The other predictors' rows that have a floor, with the excess in the error's place."""
    rows = rows[rows.excess.notna() & (rows.predictor != FLOOR)]
    return rows.assign(error=rows.excess, ci_low=rows.excess_low, ci_high=rows.excess_high)


def without_false_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """Empties the interval of a difference of medians that has no seeds to vary over."""
    none = (rows.ci_low == rows.ci_high) & (rows.statistic == "median")
    return rows.assign(ci_low=rows.ci_low.mask(none), ci_high=rows.ci_high.mask(none))


def further_measures(rows: pd.DataFrame) -> list[str]:
    """The tasks' own, in the rows that have any."""
    names = (key for key in rows.columns if f"{key}_low" in rows and key not in OF_EVERY_TASK)
    return [name for name in names if rows[name].notna().any()]


def measures_in(rows: pd.DataFrame) -> list[Measure]:
    """Those that are shown unasked."""
    has_an_excess = (rows.excess.notna() & (rows.predictor != FLOOR)).any()
    return ["error", *["excess"] * int(has_an_excess), *further_measures(rows)]


def check_measure(rows: pd.DataFrame, measure: Measure) -> None:
    if measure not in (allowed := [*OF_EVERY_TASK, *further_measures(rows)]):
        raise UserError(f"measure={measure!r}: should be one of {', '.join(allowed)}")
    if measure == "excess" and rows.excess.isna().all():
        raise UserError("there is no excess without a floor: run the sweep with eval=robust")


def lowest(measure: Measure) -> float:
    return 0 if measure in BETTER and measure != "excess" else -math.inf


def in_words(measure: Measure) -> str:
    return {"median": "median error", "excess": "excess over the floor"}.get(
        measure, measure.replace("_", " ")
    )


def measured(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """With the measure as `error`, and with its `statistic`."""
    if measure not in OF_EVERY_TASK:
        rows = rows[rows[measure].notna()]
        low, high = rows[f"{measure}_low"], rows[f"{measure}_high"]
        return rows.assign(error=rows[measure], ci_low=low, ci_high=high, statistic="mean")
    rows = with_statistic(rows, needs_medians(rows, measure))
    return as_excess(rows) if measure == "excess" else rows


def models_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("is_model", ascending=False, kind="stable")


def left_out(jobs: Sequence[JobRecord]) -> list[str]:
    return list(dict.fromkeys(one.note for job in jobs for one in job.left_out))


def text_notes(rows: pd.DataFrame) -> list[str]:
    """What befell each language model's prompts and answers, after at least one demonstration."""
    if "no_number" not in rows:
        return []
    read = rows[rows.no_number.notna() & (rows.k > 0)]
    return [
        f"{name}: in its worst cell and k, {most.no_number:.1%} of its likeliest answers were no "
        f"label, and were scored by its chances among the labels; at most {most.clipped:.1%} of "
        "the labels shown were clipped."
        for name, most in read.groupby("predictor")[["no_number", "clipped"]].max().iterrows()
    ]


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
