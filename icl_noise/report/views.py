"""A view says what goes on which axis. Its numbers are what a figure draws, and its CSV holds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.report import statistics
from icl_noise.report.grid import NOT_OF_A_LINE, Grid
from icl_noise.report.intervals import over_seeds, ratio
from icl_noise.report.statistics import Measure
from icl_noise.specs.settings import describe, distinguishing, is_about_the_test, text
from icl_noise.store.batches import batch_sizes, leave_one_out
from icl_noise.store.results import SHORT_NAMES
from icl_noise.store.tails import EXACT

PREDICTOR = ["predictor", "predictor_options", "is_model"]
VALUES = ["error", "ci_low", "ci_high"]
_PAIR = ["subject", "cell_id", "reference_subject", "reference_cell_id"]
_OF_A_REFERENCE = [
    "subject",
    "cell_id",
    "finite_mean",
    "error",
    "median",
    "median_low",
    "median_high",
]
_TRAINING_POINTS = 100
_MOST_COLOURS = 8


@dataclass(frozen=True)
class View:
    """Each of the first four names a config key, or `k` or `predictor`."""

    x: str = "k"
    hue: str | None = None
    col: str | None = None
    row: str | None = None
    """Without it, panels wrap."""
    measure: Measure = "error"
    k: int | None = None
    """Where `k` is on no axis. By default the last."""
    against: tuple[str, Any] | None = None
    """A key and its value: draw ratios to the lines that have it."""
    one_range_for: Literal["figure", "row", "col", "panel"] = "figure"
    columns: int | None = None
    """How many wrapped panels make a row, if not the usual number."""
    linear_up_to: float | None = None
    """Makes the error's axis linear, and gives its top."""

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.row, self.col, self.hue) if key]


def known_key(key: str, rows: pd.DataFrame) -> str:
    if (key := SHORT_NAMES.get(key, key)) not in rows:
        close = get_close_matches(key, list(rows.columns), n=1)
        raise UserError(f"{key}: no such setting" + "".join(f"; did you mean {k}?" for k in close))
    return key


def has_value(rows: pd.DataFrame, key: str, values: Sequence[Any]) -> "pd.Series[bool]":
    """Values are compared as text or as numbers, so 0, 0.0 and "0" are one."""
    own, found = rows[key].astype(object).fillna("null").map(text), pd.Series(False, rows.index)
    for value in values:
        equal = own.str.lower() == text(value).lower()
        equal |= pd.to_numeric(own, errors="coerce") == pd.to_numeric(text(value), errors="coerce")
        if not equal.any():
            raise UserError(f"{key}={text(value)}: the results have {', '.join(own.unique())}")
        found |= equal
    return found


def _unplaced(rows: pd.DataFrame, grid: Grid, placed: Sequence[str]) -> list[str]:
    """The keys that still tell results apart. Seeds alone may be pooled."""
    tests = rows[["job", "sigma_test"]].drop_duplicates().itertuples(index=False)
    first = dict.fromkeys([*placed, "sigma_test", "sigma_train"])
    settings = [first | grid.jobs[job].settings | {"sigma_test": sigma} for job, sigma in tests]
    return [key for key in distinguishing(settings, NOT_OF_A_LINE) if key not in placed]


def arranged(
    rows: pd.DataFrame, grid: Grid, view: View
) -> Iterator[tuple[str, View, pd.DataFrame]]:
    """Put what differs on the view's free axes. What is left over gets a figure for each value."""
    if len({*view.keys, view.x}) <= len(view.keys):
        raise UserError("x, hue, col and row should each be another key")
    if view.k is not None or "k" not in (view.x, *view.keys):
        rows = statistics.at_k(rows, view.k)
    left = _unplaced(rows, grid, [view.x, *view.keys])
    if "sigma_test" in left and not view.col:
        view = replace(view, col=left.pop(left.index("sigma_test")))
    for axis in ("hue", "row", "col"):
        if left and not getattr(view, axis):
            view = replace(view, **{axis: left.pop(0)})  # type: ignore[arg-type]
    # Empty, as `noise.df` is under Gaussian noise, a value would pass for a baseline's.
    partial = [key for key in (view.x, *view.keys, *left) if rows[key].isna().any()]
    rows = rows.assign(
        **{key: rows[key].astype(object).fillna("null").map(text) for key in partial}
    )
    for values, part in rows.groupby(left, sort=False) if left else [((), rows)]:
        yield describe(dict(zip(left, values, strict=True)), left), view, part


def side_by_side(grid: Grid) -> View:
    """The default view of a sweep. A key with too many values for a legend becomes `x`."""
    swept = distinguishing([job.settings for job in grid.jobs], [*NOT_OF_A_LINE, "sigma_test"])
    many = [
        key for key in swept if len({text(j.settings.get(key)) for j in grid.jobs}) > _MOST_COLOURS
    ]
    return View(x=many[0]) if many else View()


def numbers(rows: pd.DataFrame, view: View) -> pd.DataFrame:
    """A row a panel, line and x, over all seeds. Baselines have a hue only if it changes them."""
    if statistics.needs_medians(rows, view.measure):
        rows = rows.assign(best_possible=False)  # ridge has the lowest mean, not median
    rows = statistics.measured(rows, view.measure)
    if view.hue and view.hue != "predictor" and not is_about_the_test(view.hue, ["test_task"]):
        place = [key for key in (view.row, view.col, view.x) if key]
        if view.hue != "k" and (rows.groupby(place).cell_id.nunique() <= 1).all():
            rows = rows.assign(**{view.hue: rows[view.hue].where(rows.is_model)})
    keys = list(dict.fromkeys([*view.keys, *PREDICTOR, "best_possible", view.x, "statistic"]))
    # Every job lists the same baseline results again, and they have no seed.
    rows = rows.drop_duplicates([*keys, "subject", "cell_id"])
    return over_seeds(rows, keys, lowest=statistics.lowest(view.measure))


def with_references(rows: pd.DataFrame, grid: Grid, key: str, value: Any) -> pd.DataFrame:
    """The rows that have a reference that is alike in all else, with that reference's numbers.

    `has_ratio` is false where a mean does not exist, or where an error is an exact solver's.
    """
    if key != "predictor":
        rows = rows[rows.is_model]
    is_reference = has_value(rows, key, [value])
    own, references = rows[~is_reference], rows[is_reference]
    alike = ["job", "cell_id"]
    if key != "predictor":
        others = [*_unplaced(rows, grid, [key]), "seed"]
        alike = [one for one in others if references[one].nunique(dropna=False) > 1]
        alike += ["sigma_test"] * (key != "sigma_test")
    alike = list(dict.fromkeys([*alike, "k", "eval.prompts"]))
    theirs = references[_OF_A_REFERENCE].add_prefix("reference_")
    theirs = references[alike].join(theirs).drop_duplicates()
    if theirs.duplicated(alike).any():
        raise UserError(f"{key}={text(value)} stands for several results; narrow it with a filter")
    pairs = own.merge(theirs, on=alike)
    # Under infinite variance a model's mean exists, and its paired interval holds.
    if (rows.heavy_tails & ~rows.infinite_variance).any():
        least = pairs[["median", "reference_median"]].min(axis=1)
        return pairs.assign(statistic="median", has_ratio=least > EXACT)
    least = pairs[["error", "reference_error"]].min(axis=1)
    exist = pairs.finite_mean & pairs.reference_finite_mean
    return pairs.assign(statistic="mean", has_ratio=exist & (least > EXACT))


def paired(rows: pd.DataFrame, grid: Grid, view: View) -> pd.DataFrame:
    """The rows that `ratios` can draw."""
    assert view.against
    if view.measure != "error":
        raise UserError("a paired ratio is of mean errors: leave the measure at error")
    if not (found := with_references(rows, grid, *view.against)).has_ratio.any():
        raise UserError(
            f"{view.against[0]}={text(view.against[1])}: no other result has the sigma_test and "
            "number of prompts of this reference, with a finite mean above 0 for both"
        )
    return found


def _ratios_of_medians(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The two medians count as independent. They share prompts, so the interval errs wide."""
    ends = ["median_low", "median", "median_high"]
    both = rows[[*ends, *(f"reference_{end}" for end in ends)]].clip(lower=statistics.SMALLEST)
    low, own, high, its_low, its, its_high = np.log(both.to_numpy()).T
    below, above = np.hypot(own - low, its_high - its), np.hypot(high - own, its - its_low)
    logs = rows.assign(error=own - its, ci_low=own - its - below, ci_high=own - its + above)
    with np.errstate(over="ignore"):
        return pd.DataFrame(np.exp(over_seeds(logs, keys, -math.inf)[VALUES]))


def _ratios_of_means(rows: pd.DataFrame, keys: list[str], grid: Grid) -> pd.DataFrame:
    @cache
    def log_errors(subject: str, cell_id: str, prompts: int) -> Array:
        means = grid.source.read(grid.source.store.subject(subject), cell_id)
        errors = leave_one_out(means, batch_sizes(prompts))
        return np.log(np.where(errors > EXACT, errors, np.nan))

    lines = defaultdict(list)
    pairs = rows[[*_PAIR, "eval.prompts", "k"]].itertuples(index=False)
    for line, pair in zip(
        rows.groupby(keys, dropna=False, sort=False).ngroup(), pairs, strict=True
    ):
        own, cell_id, reference, its_cell, prompts, k = pair
        mine, theirs = log_errors(own, cell_id, prompts), log_errors(reference, its_cell, prompts)
        lines[line].append(mine[:, k] - theirs[:, k])
    found = pd.DataFrame([ratio(np.array(lines[i])) for i in sorted(lines)], columns=VALUES)
    return found.where(found.ci_low.notna())  # one batch had all of an error


def ratios(rows: pd.DataFrame, grid: Grid, keys: Sequence[str]) -> pd.DataFrame:
    """From `paired` rows, the geometric mean over seeds of error over reference. NaN for none."""
    keys = list(dict.fromkeys([*keys, "statistic"]))
    rows = rows.drop_duplicates([*keys, *_PAIR, "k"])
    of_medians = (rows.statistic == "median").any()
    found = _ratios_of_medians(rows, keys) if of_medians else _ratios_of_means(rows, keys, grid)
    lines = rows.groupby(keys, dropna=False, sort=False)
    table = lines.agg(has_ratio=("has_ratio", "all"), seeds=("run_id", "count")).reset_index()
    return table.join(found[table.pop("has_ratio")])


def _loss_floor(rows: pd.DataFrame, s: Mapping[str, Any]) -> float:
    """Ridge's error averaged over k, if a job tested it on prompts like those of its training."""
    alike = [("train.points", "eval.points"), ("train.target", "eval.target")]
    alike += [("noise", "test_noise"), ("noise_options", "test_noise_options")]
    alike += [(k + o, f"test_{k}{o}") for k in ("task", "inputs") for o in ("", "_options")]
    if any(s[train] != s[test] for train, test in alike if train in s and test in s):
        return math.nan
    return float(rows.error[rows.best_possible & (rows.sigma_test == s["sigma_train"])].mean())


def window(steps: int) -> int:
    return -(-steps // _TRAINING_POINTS)


def losses(grid: Grid, keys: Sequence[str]) -> pd.DataFrame:
    """A row a line and window of steps, over all seeds. The first column tells the lines apart."""
    parts, hue = {}, keys[0] if len(keys) == 1 else "line"
    for (_, rows), job in zip(grid.rows.groupby("job"), grid.jobs, strict=True):
        line = job.settings.get(hue, "null") if len(keys) == 1 else describe(job.settings, keys)
        history = grid.source.history(job)
        if (key := (text(line), job.run_id)) not in parts and not history.empty:
            history = history.astype({"error": "float64"})
            windows = history.groupby((history.step - 1) // window(len(history)))
            how = {"step": "max", "error": statistics.loss_statistic(grid.jobs), "dims": "min"}
            part = windows.agg(how).assign(floor=_loss_floor(rows, job.settings))
            part["floor"] = part.floor.where(part.dims == job.settings["task.dim"])
            parts[key] = part.assign(
                **{hue: [line] * len(part)}, ci_low=part.error, ci_high=part.error
            )
    if not parts:
        return pd.DataFrame()
    return over_seeds(pd.concat(parts.values(), ignore_index=True), [hue, "step", "dims", "floor"])
