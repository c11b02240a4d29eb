"""Choosing the statistic of the errors, and averaging it over seeds."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from icl_noise.errors import UserError
from icl_noise.report.intervals import average_seeds

ERROR_MEASURES = ("error", "median", "excess")
"""Any other measure is a task's own, such as accuracy, or a probe's."""
BETTER = {**dict.fromkeys((*ERROR_MEASURES, "log_loss"), -1), "accuracy": 1}
"""By measure, 1 if higher is better and -1 if lower is. For a user's own this is not known."""
OPTIMAL_PREDICTOR = "posterior_mean"
_RESULT = ["run_id", "baseline_id", "cell_id"]


def check_rows(results: object) -> None:
    if not isinstance(results, pd.DataFrame):
        raise UserError(f"results should be rows of load_results, not a {type(results).__name__}")
    needed = {*_RESULT, "points", "heavy_cell", "finite_mean", "ci_low"}
    if lacking := sorted(needed - set(results.columns)):
        raise UserError(f"results should have the columns of load_results, and lack {lacking[0]}")
    if results.empty:
        raise UserError("there are no results")


def is_last_k(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark each result's largest k, which `eval.ks` may set below the prompt's last."""
    return rows.k == rows.groupby(_RESULT, dropna=False, observed=True).k.transform("max")


def is_any_last_k(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows at every k that is some predictor's last on prompts of that length.

    A predictor that stops early can then be compared with the others at the same k.
    """
    return is_last_k(rows).groupby([rows.points, rows.k]).transform("any")


def substitute_medians(rows: pd.DataFrame, medians: "bool | pd.Series[bool]") -> pd.DataFrame:
    """Put medians in the place of means where asked, and wherever a mean is unreliable."""
    medians = ~rows.finite_mean | rows.heavy_tails | medians
    names = {"error": "median", "ci_low": "median_low", "ci_high": "median_high"}
    names |= dict.fromkeys(("excess", "excess_low", "excess_high"), "median_excess")
    values = {mean: rows[mean].mask(medians, rows[median]) for mean, median in names.items()}
    return rows.assign(**values, statistic=np.where(medians, "median", "mean"))


def needs_medians(rows: pd.DataFrame, measure: str) -> bool:
    """Whether a figure of these rows shows medians alone, as it does if any has heavy tails."""
    return measure == "median" or (measure in ERROR_MEASURES and bool(rows.heavy_cell.any()))


def select_excess(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the rows that have an excess error, and put that in the place of `error`."""
    rows = rows[rows.excess.notna() & (rows.predictor != OPTIMAL_PREDICTOR)]
    return rows.assign(error=rows.excess, ci_low=rows.excess_low, ci_high=rows.excess_high)


def list_task_measures(rows: pd.DataFrame) -> list[str]:
    """List the tasks' own measures, such as accuracy, that have a value in these rows."""
    names = (key for key in rows.columns if f"{key}_low" in rows and key not in ERROR_MEASURES)
    return [name for name in names if rows[name].notna().any()]


def list_default_measures(rows: pd.DataFrame) -> list[str]:
    """List the measures that are shown without being asked for."""
    errors = ["error"] if select_excess(rows).empty else ["error", "excess"]
    return errors + list_task_measures(rows)


def check_measure(rows: pd.DataFrame, measure: str) -> None:
    if measure not in (allowed := [*ERROR_MEASURES, *list_task_measures(rows)]):
        raise UserError(f"measure={measure!r}: should be one of {', '.join(allowed)}")
    if measure == "excess" and rows.excess.isna().all():
        raise UserError("an excess needs the optimal error: run the sweep with eval=robust")


def select_measure(
    rows: pd.DataFrame, measure: str, medians: "bool | pd.Series[bool]" = False
) -> pd.DataFrame:
    """Select the rows that have a measure, put it in the place of `error`, and add `statistic`."""
    if measure not in ERROR_MEASURES:
        rows = rows[rows[measure].notna()]
        low, high = rows[f"{measure}_low"], rows[f"{measure}_high"]
        return rows.assign(error=rows[measure], ci_low=low, ci_high=high, statistic="mean")
    rows = substitute_medians(rows, medians)
    return select_excess(rows) if measure == "excess" else rows


def aggregate_seeds(
    rows: pd.DataFrame, keys: Sequence[str], measure: str, compared_within: Sequence[str] = ()
) -> pd.DataFrame:
    """Average a measure over seeds for each value of `keys`, for any summary, table or figure.

    The value is in `error`, whatever the measure. Rows that agree on `compared_within` are read
    side by side, so heavy tails in one of them give `all_medians` in all.
    """
    groups = [rows[key] for key in compared_within] or np.zeros(len(rows))
    is_heavy = rows.heavy_cell.groupby(groups, dropna=False).transform("any")
    rows = rows.assign(all_medians=is_heavy | (measure == "median"))
    rows = select_measure(rows, measure, rows.all_medians)
    # Each job lists its baselines again, and a baseline has no seed.
    rows = rows.drop_duplicates([*keys, *_RESULT])
    keys = [*keys, "statistic", "all_medians"]
    lowest = 0 if measure in (*BETTER, "training_loss") and measure != "excess" else -math.inf
    table = average_seeds(rows, keys, (lowest, 1 if measure == "accuracy" else math.inf))
    table["seeds"] = rows.groupby(keys, dropna=False, sort=False).run_id.count().to_numpy()
    if measure == "excess":  # a difference of medians has an interval only over seeds
        has_no_interval = (table.statistic == "median") & (table.ci_low == table.ci_high)
        table.loc[has_no_interval, ["ci_low", "ci_high"]] = math.nan
    return table
