"""From a view to its numbers: what a figure draws or a table lists, and its CSV holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.report import statistics
from icl_noise.report.grid import NOT_OF_A_LINE, Absent, Grid
from icl_noise.report.intervals import jackknife, log_ratio_of_medians, over_seeds, ratio
from icl_noise.report.options import AXES, LOSS, View, unknown
from icl_noise.specs.labels import SHORT_NAMES
from icl_noise.specs.settings import TEST_SECTIONS, describe, distinguishing, section, text
from icl_noise.store.tails import EXACT

PREDICTOR = ["predictor", "predictor_options", "is_model"]
VALUES = ["error", "ci_low", "ci_high"]
_PAIR = ["subject", "cell_id", "reference_subject", "reference_cell_id"]


def known_key(key: str, rows: pd.DataFrame) -> str:
    if (key := SHORT_NAMES.get(key, key)) not in rows:
        raise UserError(unknown(key, "setting", rows.columns))
    return key


def _has_value(rows: pd.DataFrame, key: str, values: Sequence[Any], each: bool) -> pd.Series:
    """Values are compared as text or as numbers, so 0, 0.0 and "0" are one. `each` must occur."""
    own, found = rows[key].astype(object).fillna("null").map(text), pd.Series(False, rows.index)
    for value in values:
        equal = own.str.lower() == text(value).lower()
        equal |= pd.to_numeric(own, errors="coerce") == pd.to_numeric(text(value), errors="coerce")
        if each and not equal.any():
            raise Absent(f"{key}={text(value)}: the results have {', '.join(own.unique())}")
        found |= equal
    return found


def _with_known_keys(view: View, grid: Grid) -> View:
    """With config keys for short names such as `dim`, and with its default x."""
    settings = {"k", "predictor", "step", view.along}.union(*(job.settings for job in grid.jobs))
    axes = {}
    for axis in AXES:
        keys = (
            key if key == view.along else known_key(key, grid.rows) for key in getattr(view, axis)
        )
        axes[axis] = tuple(keys)
        if wrong := [key for key in axes[axis] if key not in settings]:
            raise UserError(f"{wrong[0]} cannot be {axis}: choose a setting, such as sigma_train")
    default = "sigma_test" if view.from_k is not None else view.along
    if not view.x and not (view.table and default in ("k", "sigma_test", *view.keys)):
        if default in view.keys:
            raise UserError(f"x is {default} unless given: x, hue, col and row should each differ")
        axes["x"] = (default,)
    against = {known_key(key, grid.rows): value for key, value in (view.against or {}).items()}
    return view.but(**axes, against=against or None)


def _filtered(rows: pd.DataFrame, view: View, strict: bool) -> pd.DataFrame:
    for key, values in view.where.items():
        rows = rows[_has_value(rows, known_key(key, rows), values, each=strict)]
    for key, values in view.without.items():
        rows = rows[~_has_value(rows, known_key(key, rows), values, each=strict)]
    if view.baselines is not None:
        is_floor = rows.best_possible | (rows.predictor == statistics.FLOOR)
        names = [name for name in view.baselines if name != "floor"]
        is_named = _has_value(rows, "predictor", names, each=strict)
        rows = rows[rows.is_model | is_named | (is_floor & ("floor" in view.baselines))]
    if rows.empty:
        raise Absent("no result passes the filters")
    return rows


def _mean_over_k(rows: pd.DataFrame, grid: Grid, first: int, measure: str) -> pd.DataFrame:
    """Over the `ks` that every predictor has."""
    rows, result = rows[rows.k >= first], ["job", "subject", "cell_id"]
    by_result = rows.groupby(result, sort=False)
    if (rows := rows[rows.groupby("k").k.transform("size") == by_result.ngroups]).empty:
        raise Absent(f"from_k={first}: the predictors share no k from there on")
    by_result, ks = rows.groupby(result, sort=False), tuple(rows.k.unique().tolist())
    settings = {key for key in rows.columns if "." in key or key.startswith("sigma_")}
    means = by_result[[key for key in rows.select_dtypes(float) if key not in settings]]
    finite = by_result.finite_mean.transform("all")
    heavy = by_result.heavy_tails.transform("any")
    rows = rows.assign(**means.transform("mean"), finite_mean=finite, heavy_tails=heavy)
    rows = rows[rows.k == max(ks)]
    # Where there are no batches, the ends of the intervals stay averaged, which errs wide.
    with suppress(Absent):
        results = rows[["subject", "cell_id", "eval.prompts"]].to_numpy()
        batches = (grid.batches(s, c, n, measure)[:, ks].mean(axis=1) for s, c, n in results)
        _, low, high = np.array([jackknife(own[None]) for own in batches]).T
        name = "ci" if measure == "error" else measure
        rows = rows.assign(**{f"{name}_low": low, f"{name}_high": high})
    return pd.DataFrame(rows.assign(ks=[ks] * len(rows)))


def _at_its_ks(rows: pd.DataFrame, grid: Grid, view: View) -> pd.DataFrame:
    if view.from_k is not None:
        return _mean_over_k(rows, grid, view.from_k, view.measure)
    if not view.k and "k" in view.keys:
        return rows
    if not view.k and view.table:
        return rows[statistics.is_any_last_k(rows)]
    named = {"d": rows["task.dim"], "last": rows.points - 1}
    found = pd.concat([rows.k == named.get(str(k), k) for k in view.k or ["last"]], axis=1)
    if not found.any().all():
        ks = f"k runs from {rows.k.min()} to {rows.k.max()}"
        raise Absent(f"no result is at k={text(view.k or 'last')}: {ks}")
    return rows[found.any(axis=1)]


def _unplaced(rows: pd.DataFrame, grid: Grid, placed: Sequence[str]) -> list[str]:
    """The keys that still tell results apart. Seeds alone may be pooled."""
    tests = rows[["job", "sigma_test"]].drop_duplicates().itertuples(index=False)
    first = dict.fromkeys([*placed, "sigma_test", "sigma_train"])
    settings = [first | grid.jobs[job].settings | {"sigma_test": sigma} for job, sigma in tests]
    ignored = [*NOT_OF_A_LINE, *TEST_SECTIONS * (LOSS in rows)]
    return [key for key in distinguishing(settings, ignored) if key not in placed]


def _placed(rows: pd.DataFrame, grid: Grid, view: View) -> tuple[View, list[str]]:
    """With what differs on its free axes, and the keys that are left over."""
    left = _unplaced(rows, grid, view.keys)
    has_several_ks = len(view.k) > 1
    if view.table and not view.k and LOSS not in rows:
        has_several_ks = bool((rows.groupby("points").k.nunique() > 1).any())
    if has_several_ks and "k" not in view.keys:
        left.append("k")
    if "sigma_test" in left and not view.col:
        view = view.but(col=(left.pop(left.index("sigma_test")),))
    if view.table:
        view, left = view.but(row=(*view.row, *left)), []
    for axis in ("hue", "row", "col"):
        if left and not getattr(view, axis):
            view = view.but(**{axis: (left.pop(0),)})
    # By default the test's noise follows the training's, and then a label must name both.
    if "test_noise" not in view.keys and rows.test_noise.nunique() > 1 and LOSS not in rows:
        for axis in ("hue", "col", "row"):
            if "noise" in getattr(view, axis) and (rows.noise == rows.test_noise).all():
                view = view.but(**{axis: (*getattr(view, axis), "test_noise")})
    return view, left


def arranged(
    grid: Grid, view: View, strict: bool
) -> Iterator[tuple[str, Grid, View, pd.DataFrame]]:
    """The rows that a view asks for. Keys that find no axis give a labelled part for each value.

    Unless `strict`, a filter may name values that were not run.
    """
    if "step" not in view.named or view.measure == LOSS:
        grid = grid.at_the_end()
    rows, view = _filtered(grid.rows, view, strict), _with_known_keys(view, grid)
    if view.measure == LOSS:
        rows = grid.losses(rows)
    else:
        rows = _at_its_ks(grid.probed(rows, view) if view.probe else rows, grid, view)
        statistics.check_measure(rows, view.measure)
    if view.against:
        rows = _with_references(rows, grid, *next(iter(view.against.items())), view.is_ratio)
    view, left = _placed(rows, grid, view)
    # Empty, as `noise.df` is under Gaussian noise, a value would pass for a baseline's.
    partial = [key for key in (*view.keys, *left) if rows[key].isna().any()]
    rows = rows.assign(**{k: rows[k].astype(object).fillna("null").map(text) for k in partial})
    for values, part in rows.groupby(left, sort=False) if left else [((), rows)]:
        yield describe(dict(zip(left, values, strict=True)), left), grid, view, part


def _with_references(
    rows: pd.DataFrame, grid: Grid, key: str, value: Any, is_ratio: bool
) -> pd.DataFrame:
    """The rows that have a reference that is alike in all else, with that reference's numbers.

    `is_compared` is false where a mean is of no use, or where an error is an exact solver's.
    """
    is_of_the_test = section(key) in TEST_SECTIONS
    rows = rows if key == "predictor" or is_of_the_test else rows[rows.is_model]
    # Under infinite variance a model's mean exists, and its paired interval holds.
    has_mean = rows.finite_mean & (rows.infinite_variance | ~rows.heavy_tails)
    rows = rows.assign(has_mean=has_mean)
    is_reference = _has_value(rows, key, [value], each=True)
    own, references = rows[~is_reference], rows[is_reference]
    alike = ["job", "cell_id"]
    if key != "predictor":
        others = [*_unplaced(rows, grid, [key]), "seed"]
        alike = [other for other in others if references[other].nunique(dropna=False) > 1]
        alike += ["sigma_test"] * (key != "sigma_test") + PREDICTOR * is_of_the_test
    alike = list(dict.fromkeys([*alike, "k", "eval.prompts"]))
    needed = ["subject", "cell_id", "has_mean", "error", "median", "median_low", "median_high"]
    theirs = references[alike].join(references[needed].add_prefix("reference_")).drop_duplicates()
    if theirs.duplicated(alike).any():
        raise Absent(f"{key}={text(value)} stands for several results; narrow it with a filter")
    pairs = own.merge(theirs, on=alike)
    if not is_ratio:
        statistic, exist = "mean", pairs.k.notna()
    elif (rows.heavy_cell & ~rows.infinite_variance).any():
        statistic, exist = "median", pairs[["median", "reference_median"]].min(axis=1) > EXACT
    else:
        statistic, exist = "mean", pairs[["error", "reference_error"]].min(axis=1) > EXACT
        exist &= pairs.has_mean & pairs.reference_has_mean
    if not exist.any():
        raise Absent(
            f"{key}={text(value)}: no other result has the sigma_test and number of prompts of "
            "this reference, with a reliable mean above 0 for both"
        )
    return pairs.assign(statistic=statistic, is_compared=exist)


def _paired_means(rows: pd.DataFrame, keys: list[str], grid: Grid, view: View) -> pd.DataFrame:
    @cache
    def values(subject: str, cell_id: str, prompts: int) -> Array:
        found = grid.batches(subject, cell_id, prompts, view.measure)
        return np.where(found > EXACT, found, np.nan) if view.is_ratio else found

    lines = defaultdict(list)
    numbered = rows.assign(line=rows.groupby(keys, dropna=False, sort=False).ngroup())
    pairs = numbered[["line", *_PAIR, "eval.prompts", "ks" if "ks" in rows else "k"]]
    for line, own, cell_id, reference, its_cell, prompts, ks in pairs.itertuples(index=False):
        both = values(own, cell_id, prompts), values(reference, its_cell, prompts)
        mine, theirs = (batches[:, np.atleast_1d(ks)].mean(axis=1) for batches in both)
        lines[line].append(np.log(mine / theirs) if view.is_ratio else mine - theirs)
    interval = ratio if view.is_ratio else jackknife
    found = pd.DataFrame([interval(np.array(lines[i])) for i in sorted(lines)], columns=VALUES)
    return found.where(found.ci_low.notna())  # one batch had all of an error


def _compared(rows: pd.DataFrame, keys: list[str], grid: Grid, view: View) -> pd.DataFrame:
    """Over seeds, the geometric mean of ratios or the mean difference. NaN where there is none."""
    rows = rows.drop_duplicates([*keys, *_PAIR])
    if (rows.statistic == "median").any():
        with np.errstate(over="ignore"):
            logs = over_seeds(log_ratio_of_medians(rows), keys)
            found = pd.DataFrame(np.exp(logs[VALUES]))
    else:
        found = _paired_means(rows, keys, grid, view)
    table = rows.groupby(keys, dropna=False, sort=False).is_compared.all().reset_index()
    return table.join(found[table.pop("is_compared")])


def numbers(rows: pd.DataFrame, grid: Grid, view: View) -> pd.DataFrame:
    """A row a panel, line and x, over all seeds. The value is in `error`, whatever the measure."""
    keys = [*view.row, *view.col, *view.hue, *PREDICTOR, "best_possible", *view.x, "statistic"]
    keys = list(dict.fromkeys(keys))
    if not view.against:
        if statistics.needs_medians(rows, view.measure) or view.probe:
            rows = rows.assign(best_possible=False)  # ridge has the lowest mean error, and no more
        rows = statistics.select_measure(rows, view.measure)
    # A baseline has a hue only in the panels where that changes its prompts.
    panel = [np.zeros(len(rows)), *view.row, *view.col]
    rows = rows.assign(cells=rows.groupby([*panel, *view.x]).cell_id.transform("nunique"))
    has_hue = rows.is_model | (rows.groupby(panel).cells.transform("max") > 1)
    rows = rows.assign(**{k: rows[k].where(has_hue) for k in set(view.hue) - {"k", "predictor"}})
    if view.against:
        return _compared(rows, keys, grid, view)
    # Every job lists the same baseline results again, and they have no seed.
    rows = rows.drop_duplicates([*keys, "subject", "cell_id"])
    found = over_seeds(rows, keys, statistics.limits(view.measure))
    return statistics.without_false_intervals(found) if view.measure == "excess" else found
