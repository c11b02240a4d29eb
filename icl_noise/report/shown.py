"""Which statistic of the errors a figure or table shows, and what it must say about that."""

from collections.abc import Sequence

import pandas as pd

from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells
from icl_noise.store.sweeps import JobRecord

FLOOR = "posterior_mean"
MEDIAN_NOTE = "The noise's variance is infinite, so these are medians over prompts, not means."


def needs_medians(jobs: Sequence[JobRecord]) -> bool:
    """One such cell is enough, since a figure must not mix means and medians."""
    return any(job.median_cell_ids for job in jobs)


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
    """For the excess over all seeds: a difference of medians with no seeds to vary has none."""
    none = (rows.ci_low == rows.ci_high) & medians
    return rows.assign(ci_low=rows.ci_low.mask(none), ci_high=rows.ci_high.mask(none))


def results_of(jobs: Sequence[JobRecord], store: Store, medians: bool) -> pd.DataFrame:
    rows = read_cells(dict.fromkeys(pair for job in jobs for pair in job.results(store)))
    return as_medians(rows) if medians else rows


def models_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("predictor", key=lambda names: names != TRANSFORMER, kind="stable")


def left_out(jobs: Sequence[JobRecord]) -> list[str]:
    return list(dict.fromkeys(one.note for job in jobs for one in job.left_out))


def notes(jobs: Sequence[JobRecord]) -> list[str]:
    return [MEDIAN_NOTE] * needs_medians(jobs) + left_out(jobs)


def loss_statistic(jobs: Sequence[JobRecord]) -> str:
    """How the steps of a window are combined."""
    return "median" if any(job.median_loss for job in jobs) else "mean"


def loss_note(jobs: Sequence[JobRecord]) -> list[str]:
    words = "Its variance is infinite, so each point is the median of its steps."
    return [words] * (loss_statistic(jobs) == "median")


def floor_note(rows: pd.DataFrame, medians: bool) -> str:
    """For a figure of the excess. `rows` are results as they were read."""
    if medians:
        return (
            "The excess is a median less the posterior mean's. That predictor is the floor of "
            "means alone. Intervals of this difference leave out the luck of the prompts."
        )
    words = "The floor is the posterior mean's error on the same prompts"
    if not (own := rows.floor_error / rows.floor)[rows.floor_error > 0].empty:
        return f"{words}; where it is sampled, its own error adds at most {own.max():.1%} to it."
    return f"{words}, and is exact."
