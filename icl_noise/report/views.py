"""Computing the numbers that a figure draws or a table lists."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.report import statistics
from icl_noise.report.grid import POOLED_SECTIONS, MissingResults, ResultGrid
from icl_noise.report.intervals import average_seeds, compare_medians, jackknife, ratio
from icl_noise.report.options import LOSS, View, describe_unknown
from icl_noise.specs.labels import SHORT_NAMES
from icl_noise.specs.settings import (
    TEST_SECTIONS,
    find_distinguishing_keys,
    format_setting,
    section,
)
from icl_noise.store.tails import EXACT

PREDICTOR = ["predictor", "predictor_options", "is_model"]
VALUES = ["error", "ci_low", "ci_high"]
_PAIR = ["subject", "cell_id", "reference_subject", "reference_cell_id"]


def resolve_key(key: str, rows: pd.DataFrame) -> str:
    if (key := SHORT_NAMES.get(key, key)) not in rows:
        raise UserError(describe_unknown(key, "setting", rows.columns))
    return key


def _format_values(values: "pd.Series[Any]") -> "pd.Series[str]":
    return values.astype(object).fillna("null").map(format_setting)


def _has_value(rows: pd.DataFrame, key: str, values: Sequence[Any], each: bool) -> pd.Series:
    """Mark the rows with one of `values`, where 0, 0.0 and "0" are equal. `each` must occur."""
    texts = _format_values(rows[resolve_key(key, rows)])
    numbers, matches = pd.to_numeric(texts, errors="coerce"), pd.Series(False, rows.index)
    for text in map(format_setting, values):
        equal = texts.str.lower() == text.lower()
        equal |= numbers == pd.to_numeric(text, errors="coerce")
        if each and not equal.any():
            raise MissingResults(f"{key}={text}: the results have {', '.join(texts.unique())}")
        matches |= equal
    return matches


def _resolve_axes(view: View, grid: ResultGrid) -> View:
    """Check the keys on the axes, and fill in the default x."""
    settings = {"k", "predictor", "step"}.union(*(job.settings for job in grid.jobs))
    for axis in ("x", "hue", "col", "row"):
        for key in set(getattr(view, axis)) - {view.along}:
            if resolve_key(key, grid.rows) not in settings:
                raise UserError(f"{key} cannot be {axis}: choose a setting, such as sigma_train")
    default = "sigma_test" if view.from_k is not None else view.along
    if view.x or (view.table and default in ("k", "sigma_test", *view.keys)):
        return view
    if default in view.keys:
        raise UserError(f"x is {default} unless given: x, hue, col and row should each differ")
    return view.replace(x=(default,))


def _apply_filters(rows: pd.DataFrame, view: View, strict: bool) -> pd.DataFrame:
    for key, values in view.where.items():
        rows = rows[_has_value(rows, key, values, each=strict)]
    for key, values in view.without.items():
        rows = rows[~_has_value(rows, key, values, each=strict)]
    if view.baselines is not None:
        is_floor = rows.best_possible | (rows.predictor == statistics.OPTIMAL_PREDICTOR)
        names = [name for name in view.baselines if name != "floor"]
        is_named = _has_value(rows, "predictor", names, each=strict)
        rows = rows[rows.is_model | is_named | (is_floor & ("floor" in view.baselines))]
    if "defence" in view.x and not view.against and (rows.defence == "none").any():
        rows = rows[rows.is_model | (rows.defence == "none")]  # no defence wraps a baseline
    if rows.empty:
        raise MissingResults("no result passes the filters")
    return rows


def _average_over_k(rows: pd.DataFrame, grid: ResultGrid, first: int, measure: str) -> pd.DataFrame:
    """Average each result over the ks from `first` on that every predictor has."""
    rows, result = rows[rows.k >= first], ["job", "subject", "cell_id"]
    by_result = rows.groupby(result, sort=False)
    if (rows := rows[rows.groupby("k").k.transform("size") == by_result.ngroups]).empty:
        raise MissingResults(f"from_k={first}: the predictors share no k from there on")
    by_result, ks = rows.groupby(result, sort=False), tuple(rows.k.unique().tolist())
    settings = {key for key in rows.columns if "." in key or key.startswith("sigma_")}
    means = by_result[[key for key in rows.select_dtypes(float) if key not in settings]]
    finite = by_result.finite_mean.transform("all")
    heavy = by_result.heavy_tails.transform("any")
    rows = rows.assign(**means.transform("mean"), finite_mean=finite, heavy_tails=heavy)
    rows = rows[rows.k == max(ks)]
    # Where there are no batches, the ends of the intervals stay averaged, which errs wide.
    with suppress(MissingResults):
        results = rows[["subject", "cell_id", "eval.prompts"]].to_numpy()
        batches = (grid.read_jackknife(s, c, n, measure)[:, ks].mean(axis=1) for s, c, n in results)
        _, low, high = np.array([jackknife(batch[None]) for batch in batches]).T
        name = "ci" if measure == "error" else measure
        rows = rows.assign(**{f"{name}_low": low, f"{name}_high": high})
    return pd.DataFrame(rows.assign(ks=[ks] * len(rows)))


def _select_ks(rows: pd.DataFrame, grid: ResultGrid, view: View) -> pd.DataFrame:
    if view.from_k is not None:
        return _average_over_k(rows, grid, view.from_k, view.measure)
    if not view.k and "k" in view.keys:
        return rows
    if not view.k and view.table:
        return rows[statistics.is_any_last_k(rows)]
    named = {"d": rows["task.dim"], "last": rows.points - 1}
    matches = pd.concat([rows.k == named.get(str(k), k) for k in view.k or ["last"]], axis=1)
    if not matches.any().all():
        ks = f"k runs from {rows.k.min()} to {rows.k.max()}"
        raise MissingResults(f"no result is at k={format_setting(view.k or 'last')}: {ks}")
    return rows[matches.any(axis=1)]


def _find_unplaced_keys(rows: pd.DataFrame, grid: ResultGrid, placed: Sequence[str]) -> list[str]:
    """Find the keys that still tell results apart. Only seeds may be pooled."""
    tests = rows[["job", "sigma_test"]].drop_duplicates().itertuples(index=False)
    first = dict.fromkeys([*placed, "sigma_test", "sigma_train"])
    settings = [first | grid.jobs[job].settings | {"sigma_test": sigma} for job, sigma in tests]
    ignored = (*POOLED_SECTIONS, *TEST_SECTIONS) if LOSS in rows else POOLED_SECTIONS
    return [key for key in find_distinguishing_keys(settings, ignored) if key not in placed]


def _fill_free_axes(rows: pd.DataFrame, grid: ResultGrid, view: View) -> tuple[View, list[str]]:
    """Put the keys that differ on free axes. Return the view and the keys that are left over."""
    unplaced = _find_unplaced_keys(rows, grid, view.keys)
    has_several_ks = len(view.k) > 1
    if view.table and not view.k and LOSS not in rows:
        has_several_ks = bool((rows.groupby("points").k.nunique() > 1).any())
    if has_several_ks and "k" not in view.keys:
        unplaced.append("k")
    if "sigma_test" in unplaced and not view.col:
        view = view.replace(col=(unplaced.pop(unplaced.index("sigma_test")),))
    if view.table:
        view, unplaced = view.replace(row=(*view.row, *unplaced)), []
    for axis in ("hue", "row", "col"):
        if unplaced and not getattr(view, axis):
            view = view.replace(**{axis: (unplaced.pop(0),)})
    # By default the test's noise follows the training's, and then a label must name both.
    if "test_noise" not in view.keys and rows.test_noise.nunique() > 1 and LOSS not in rows:
        for axis in ("hue", "col", "row"):
            if "noise" in getattr(view, axis) and (rows.noise == rows.test_noise).all():
                view = view.replace(**{axis: (*getattr(view, axis), "test_noise")})
    return view, unplaced


def select_rows(grid: ResultGrid, view: View, strict: bool) -> tuple[pd.DataFrame, View, list[str]]:
    """Return the rows that a view asks for, the view with its axes filled, and leftover keys.

    Unless `strict`, a filter may name values that were not run.
    """
    rows, view = _apply_filters(grid.rows, view, strict), _resolve_axes(view, grid)
    if view.measure == LOSS:
        rows = grid.read_losses(rows)
    else:
        rows = _select_ks(grid.read_probe(rows, view) if view.probe else rows, grid, view)
        statistics.check_measure(rows, view.measure)
    if view.against:
        rows = _join_references(rows, grid, view)
    view, unplaced = _fill_free_axes(rows, grid, view)
    # Empty, as `noise.df` is under Gaussian noise, a value would pass for a baseline's.
    partial = [key for key in (*view.keys, *unplaced) if rows[key].isna().any()]
    return rows.assign(**{key: _format_values(rows[key]) for key in partial}), view, unplaced


def _join_references(rows: pd.DataFrame, grid: ResultGrid, view: View) -> pd.DataFrame:
    """Join each row with the reference that is alike in all but the key of `view.against`.

    `is_compared` is false where a mean is unreliable, or where an error is an exact solver's.
    """
    ((key, value),) = view.against.items()
    name = f"{key}={format_setting(value)}"
    is_test_key = section(key) in TEST_SECTIONS
    rows = rows if key == "predictor" or is_test_key else rows[rows.is_model]
    # Under infinite variance a model's mean exists, and its paired interval holds.
    rows = rows.assign(has_mean=rows.finite_mean & (rows.infinite_variance | ~rows.heavy_tails))
    is_reference = _has_value(rows, key, [value], each=True)
    compared, references = rows[~is_reference], rows[is_reference]
    alike = ["job", "cell_id"]
    if key != "predictor":
        others = [*_find_unplaced_keys(rows, grid, [key]), "seed"]
        alike = [other for other in others if references[other].nunique(dropna=False) > 1]
        alike += [] if key == "sigma_test" else ["sigma_test"]
        alike += PREDICTOR if is_test_key else []
    alike = list(dict.fromkeys([*alike, "k", "eval.prompts"]))
    needed = ["subject", "cell_id", "has_mean", "error", "median", "median_low", "median_high"]
    references = references[alike].join(references[needed].add_prefix("reference_"))
    if references.drop_duplicates().duplicated(alike).any():
        raise MissingResults(f"{name} stands for several results; narrow it with a filter")
    pairs = compared.merge(references.drop_duplicates(), on=alike)
    if not view.is_ratio:
        statistic, is_compared = "mean", pairs.k.notna()
    elif (rows.heavy_cell & ~rows.infinite_variance).any():
        statistic, is_compared = "median", pairs[["median", "reference_median"]].min(axis=1) > EXACT
    else:
        statistic, is_compared = "mean", pairs[["error", "reference_error"]].min(axis=1) > EXACT
        is_compared &= pairs.has_mean & pairs.reference_has_mean
    if not is_compared.any():
        raise MissingResults(
            f"{name}: no other result has the sigma_test and number of prompts of this reference, "
            "with a reliable mean above 0 for both"
        )
    return pairs.assign(statistic=statistic, is_compared=is_compared)


def _compare_means(rows: pd.DataFrame, grid: ResultGrid, view: View) -> pd.DataFrame:
    """Return a paired interval for each `line`, which has a row for each seed."""

    @cache
    def read_batches(subject: str, cell_id: str, prompts: int) -> Array:
        result = grid.read_jackknife(subject, cell_id, prompts, view.measure)
        return np.where(result > EXACT, result, np.nan) if view.is_ratio else result

    lines = defaultdict(list)
    pairs = rows[["line", *_PAIR, "eval.prompts", "ks" if "ks" in rows else "k"]].to_numpy()
    for line, subject, cell_id, reference, reference_cell, prompts, k in pairs:
        ks = np.atleast_1d(k)
        top = read_batches(subject, cell_id, prompts)[:, ks].mean(axis=1)
        bottom = read_batches(reference, reference_cell, prompts)[:, ks].mean(axis=1)
        lines[line].append(np.log(top / bottom) if view.is_ratio else top - bottom)
    interval = ratio if view.is_ratio else jackknife
    result = pd.DataFrame([interval(np.array(seeds)) for seeds in lines.values()], columns=VALUES)
    return result.where(result.ci_low.notna())  # one batch had all of an error


def _compare(rows: pd.DataFrame, keys: list[str], grid: ResultGrid, view: View) -> pd.DataFrame:
    """Average over seeds: ratios geometrically, and differences plainly. NaN where none exists."""
    rows = rows.drop_duplicates([*keys, *_PAIR])
    lines = rows.groupby(keys, dropna=False, sort=False)
    if (rows.statistic == "median").any():
        with np.errstate(over="ignore"):
            result = average_seeds(compare_medians(rows), keys)[VALUES].apply(np.exp)
    else:
        result = _compare_means(rows.assign(line=lines.ngroup()), grid, view)
    table = lines.is_compared.all().reset_index()
    return table.join(result[table.pop("is_compared")])


def compute_numbers(rows: pd.DataFrame, grid: ResultGrid, view: View) -> pd.DataFrame:
    """Compute a row for each panel, series and x. The value is in `error`, whatever the measure."""
    keys = [*view.row, *view.col, *view.hue, *PREDICTOR, "best_possible", *view.x]
    keys = list(dict.fromkeys(keys))
    # A baseline has a hue only in the panels where that changes its prompts.
    panel = [np.zeros(len(rows)), *view.row, *view.col]
    rows = rows.assign(cells=rows.groupby([*panel, *view.x]).cell_id.transform("nunique"))
    has_hue = rows.is_model | (rows.groupby(panel).cells.transform("max") > 1)
    rows = rows.assign(**{k: rows[k].where(has_hue) for k in set(view.hue) - {"k", "predictor"}})
    if view.against:
        return _compare(rows, [*keys, "statistic"], grid, view)
    if statistics.needs_medians(rows, view.measure) or view.probe:
        rows = rows.assign(best_possible=False)  # ridge is best by mean error alone
    return statistics.aggregate_seeds(rows, keys, view.measure)[[*keys, "statistic", *VALUES]]
