"""Which statistic of the errors a figure or table shows."""

import math

import numpy as np
import pandas as pd

from icl_noise.errors import UserError

Measure = str
"""One of `OF_EVERY_TASK`, or a task's own, such as accuracy."""
OF_EVERY_TASK = ("error", "median", "excess")
BETTER = {**dict.fromkeys((*OF_EVERY_TASK, "log_loss"), -1), "accuracy": 1}
"""Which way is better. That of a user's own measure is not known."""

FLOOR = "posterior_mean"
SMALLEST = 1e-30
"""Least squares is exact without noise, and logarithms of its error must stay finite."""


def check_rows(results: object) -> None:
    if not isinstance(results, pd.DataFrame):
        raise UserError(f"results should be rows of load_results, not a {type(results).__name__}")
    needed = {"run_id", "baseline_id", "cell_id", "points", "heavy_cell", "finite_mean", "ci_low"}
    if lacking := sorted(needed - set(results.columns)):
        raise UserError(f"results should have the columns of load_results, and lack {lacking[0]}")
    if results.empty:
        raise UserError("there are no results")


def _is_last_k(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark each result's largest k, which `eval.ks` may set below the prompt's last."""
    results = rows.groupby(["run_id", "baseline_id", "cell_id"], dropna=False, observed=True)
    return rows.k == results.k.transform("max")


def at_k(rows: pd.DataFrame, k: int | None) -> pd.DataFrame:
    """Select the rows at `k`, or by default each predictor's at the last k at which it ran."""
    selected = rows[_is_last_k(rows) if k is None else rows.k == k]
    if selected.empty:
        raise UserError(f"no result is at k={k}: k runs from {rows.k.min()} to {rows.k.max()}")
    return selected


def is_any_last_k(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows at every k that is some predictor's last on prompts of that length.

    A predictor that stops early can then be compared with the others at the same k.
    """
    return _is_last_k(rows).groupby([rows.points, rows.k]).transform("any")


def substitute_medians(rows: pd.DataFrame, medians: "bool | pd.Series[bool]") -> pd.DataFrame:
    """With medians in the place of means where asked, and wherever a mean is of no use.

    A difference of medians has no interval over prompts.
    """
    medians = ~rows.finite_mean | rows.heavy_tails | medians
    names = {"error": "median", "ci_low": "median_low", "ci_high": "median_high"}
    names |= dict.fromkeys(("excess", "excess_low", "excess_high"), "median_excess")
    values = {mean: rows[mean].mask(medians, rows[median]) for mean, median in names.items()}
    return rows.assign(**values, statistic=np.where(medians, "median", "mean"))


def needs_medians(rows: pd.DataFrame, measure: Measure) -> bool:
    """Heavy tails in one cell make all medians, so that cells can be compared."""
    return measure == "median" or (measure in OF_EVERY_TASK and bool(rows.heavy_cell.any()))


def select_excess(rows: pd.DataFrame) -> pd.DataFrame:
    """The other predictors' rows that have a floor, with the excess in the error's place."""
    rows = rows[rows.excess.notna() & (rows.predictor != FLOOR)]
    return rows.assign(error=rows.excess, ci_low=rows.excess_low, ci_high=rows.excess_high)


def without_false_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """Empties the interval of a difference of medians that has no seeds to vary over."""
    none = (rows.ci_low == rows.ci_high) & (rows.statistic == "median")
    return rows.assign(ci_low=rows.ci_low.mask(none), ci_high=rows.ci_high.mask(none))


def list_task_measures(rows: pd.DataFrame) -> list[str]:
    """The tasks' own, in the rows that have any."""
    names = (key for key in rows.columns if f"{key}_low" in rows and key not in OF_EVERY_TASK)
    return [name for name in names if rows[name].notna().any()]


def measures_in(rows: pd.DataFrame) -> list[Measure]:
    """Those that are shown unasked."""
    has_an_excess = (rows.excess.notna() & (rows.predictor != FLOOR)).any()
    return ["error", *["excess"] * int(has_an_excess), *list_task_measures(rows)]


def check_measure(rows: pd.DataFrame, measure: Measure) -> None:
    if measure not in (allowed := [*OF_EVERY_TASK, *list_task_measures(rows)]):
        raise UserError(f"measure={measure!r}: should be one of {', '.join(allowed)}")
    if measure == "excess" and rows.excess.isna().all():
        raise UserError("there is no excess without a floor: run the sweep with eval=robust")


def limits(measure: Measure) -> tuple[float, float]:
    """Beyond these an interval is cut off."""
    is_positive = measure in (*BETTER, "training_loss") and measure != "excess"
    return 0 if is_positive else -math.inf, 1 if measure == "accuracy" else math.inf


def select_measure(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """With the measure as `error`, and with its `statistic`."""
    if measure not in OF_EVERY_TASK:
        rows = rows[rows[measure].notna()]
        low, high = rows[f"{measure}_low"], rows[f"{measure}_high"]
        return rows.assign(error=rows[measure], ci_low=low, ci_high=high, statistic="mean")
    rows = substitute_medians(rows, needs_medians(rows, measure))
    return select_excess(rows) if measure == "excess" else rows
