"""Results over seeds as one table, which also closes a sweep."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icl_noise.errors import UserError
from icl_noise.report import statistics
from icl_noise.report.captions import costs
from icl_noise.report.grid import Grid, Source
from icl_noise.report.intervals import over_seeds
from icl_noise.report.labels import predictor_label
from icl_noise.report.markup import Best
from icl_noise.report.statistics import Measure
from icl_noise.report.thresholds import threshold
from icl_noise.report.views import known_key
from icl_noise.specs.settings import (
    describe,
    differing,
    distinguishing,
    is_about_the_test,
    section,
    text,
)
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.results import SHORT_NAMES
from icl_noise.store.sweeps import JobRecord

_PREDICTOR = ["predictor", "predictor_options"]
_NAMES: tuple[str, ...] = (
    "task",
    "noise",
    "test_noise",
    "model",
    "recipe",
    "curriculum",
    "architecture",
)
_NAMES += ("inputs", "test_inputs", "test_task")
_OTHER_SETTINGS = ("sigma_train", "sigma_test", "imported", "variant", "step")
_ALSO_KEYS = ("k", "seed", "run_id", "baseline_id", "scale", "conventions", *_PREDICTOR)
_NEEDED = {"run_id", "baseline_id", "cell_id", "eval.points", "infinite_variance", "ci_low"}
_BEFORE, _AFTER = ["statistic", "seeds"], ["ci_low", "ci_high", "best"]
_WEAK_AT_K_EQUAL_D = 0.05


def _is_setting(column: str) -> bool:
    named = column.removesuffix("_options") in _NAMES or column in _OTHER_SETTINGS
    return named or ("." in column and column not in SHORT_NAMES)


def _records(rows: pd.DataFrame, keys: Sequence[str]) -> list[dict[Any, Any]]:
    """Each distinct row, without its empty values."""
    found = rows[list(keys)].drop_duplicates().astype(object).to_dict("records")
    return [{key: value for key, value in row.items() if not pd.isna(value)} for row in found]


def _differing(rows: pd.DataFrame) -> list[str]:
    """The settings that vary among the tests, among the models, or within a baseline's name."""
    columns = sorted(filter(_is_setting, rows.columns), key=lambda key: "." in key)
    of_baselines = [key for key in columns if key.startswith("baseline.")]
    of_tests = [key for key in columns if is_about_the_test(key, columns)]
    of_models = [key for key in columns if key not in (*of_tests, *of_baselines)]
    is_model = rows.run_id.notna()
    keys = differing(_records(rows, of_tests)) + differing(_records(rows[is_model], of_models))
    # At sigma 0 a noise is called none, which the sigma already says.
    for noise, sigma in (("noise", "sigma_train"), ("test_noise", "sigma_test")):
        own = [key for key in columns if section(key) == noise]
        noisy = rows[(rows[sigma] > 0) & (is_model | (noise == "test_noise"))]
        if len(noisy) and not differing(_records(noisy, own)):
            keys = [key for key in keys if key not in own]
    for _, same in rows[~is_model].groupby(_PREDICTOR):
        keys += differing(_records(same, of_baselines))
    return keys


def _without_repeats(results: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Less `test_task` if it is `task` throughout, and `step` if no model is tested early."""

    def same(one: str, other: str) -> bool:
        known = results[results[one].notna()] if one in results else results[:0]
        return known.empty or (other in known and all(known[one].eq(known[other]).fillna(False)))

    tested = [key for key in results.columns if section(key) == "test_task"]
    repeats = tested if all(same(key, key.removeprefix("test_")) for key in tested) else []
    repeats = [] if set(repeats) & set(by) else repeats
    repeats += ["step"] if same("step", "train.steps") and "step" not in by else []
    return results.drop(columns=repeats, errors="ignore")


def summarise(
    results: pd.DataFrame,
    by: str | Sequence[str] = (),
    *,
    k: int | None = None,
    measure: Measure = "error",
) -> pd.DataFrame:
    """The mean over seeds at one `k`, by default the last, with a 90% interval.

    A row stands for one predictor and one value of each key in `by`. Nothing but seeds is pooled,
    so any other setting that differs in `results` gets a column too. `best` marks the lowest
    value among the models, and among the baselines, that took the same test.
    """
    by = [known_key(key, results) for key in ([by] if isinstance(by, str) else by)]
    if lacking := sorted(_NEEDED - set(results.columns)):
        raise UserError(f"results should have the columns of load_results, and lack {lacking[0]}")
    if wrong := [key for key in by if not (_is_setting(key) or key in _ALSO_KEYS)]:
        raise UserError(f"by={wrong[0]!r}: should be a setting, such as recipe.lr")
    rows = _without_repeats(results, by)
    rows = rows if "k" in by and k is None else statistics.at_k(rows, k)
    statistics.check_measure(rows, measure)
    shifted = ["test_task"] * ("test_task" in rows)
    keys = list(dict.fromkeys([*by, *_differing(rows), *shifted, "sigma_test", *_PREDICTOR, "k"]))
    tests = [key for key in keys if is_about_the_test(key, keys)]
    rows = rows.assign(is_model=rows.run_id.notna())
    for key in set(keys) - {*tests, *_PREDICTOR, "k"}:
        rows[key] = rows[key].where(rows.is_model != key.startswith("baseline"))
    # One statistic for all the sigmas of a noise, so that they can be read along a row.
    noises = [rows[key] for key in tests if key != "sigma_test"] or np.zeros(len(rows))
    heavy = rows.infinite_variance.groupby(noises, dropna=False).transform("any")
    is_of_errors = measure in statistics.OF_EVERY_TASK
    rows = rows.assign(infinite_variance=(heavy & is_of_errors) | (measure == "median"))
    rows = rows.drop_duplicates([*keys, "run_id", "baseline_id", "cell_id"])
    parts = [
        statistics.measured(part, measure).assign(statistic="median" if medians else "mean")
        for medians, part in rows.groupby("infinite_variance")
    ]
    if (rows := pd.concat(parts)).empty:
        raise UserError("the floor is the only result here, so there is no excess")
    line = [*keys, "is_model", "statistic"]
    table = over_seeds(rows, line, lowest=statistics.lowest(measure))
    table["seeds"] = rows.groupby(line, dropna=False, sort=False).run_id.count().to_numpy()
    merit = table.error * statistics.BETTER.get(measure, math.nan)
    rivals = merit.groupby([table[key] for key in (*tests, "k", "is_model")], dropna=False)
    table["best"] = (merit >= rivals.transform("max") - 1e-12) & (rivals.transform("size") > 1)
    if measure == "excess":
        table = statistics.without_false_intervals(table, table.statistic == "median")
    order = [key for key in tests if key != "sigma_test"]
    order += ["is_baseline", *(key for key in keys if key not in order)]
    table = table.assign(is_baseline=~table.is_model).sort_values(order, ignore_index=True)
    value = "error" if measure == "median" else measure
    return table.rename(columns={"error": value})[[*keys, *_BEFORE, value, *_AFTER]]


def _cell(value: float, low: float, high: float, best: bool) -> str:
    """With as many decimals as it takes to give the interval two digits."""
    half = (high - low) / 2
    decimals = int(np.clip(1 - math.floor(math.log10(half)), 0, 5)) if half > 1e-12 else 3
    words = f"{value:.{decimals}f}" if abs(value) < 1e6 else f"{value:.2g}"
    if half > 1e-12:
        words += f" ±{half:.{decimals}f}" if half < 1e6 else f" ±{half:.2g}"
    return Best(words) if best else words


def blocks(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A summary as text: a titled block a kind of test, a row a predictor, a column a sigma."""
    *keys, value = table.columns.drop([*_BEFORE, *_AFTER, *_PREDICTOR, "sigma_test", "k"])
    tests = [key for key in keys if is_about_the_test(key, keys)]
    for _, rows in table.groupby([*tests, "k"], dropna=False, sort=False):
        (test,) = _records(rows, [*tests, "k", "statistic"])
        models = rows[rows.seeds > 0].groupby("predictor")
        named = {name: differing(_records(own, keys)) for name, own in models if keys}
        of_baselines = [key for key in keys if key.startswith("baseline")]
        lines: dict[str, dict[str, str]] = {}
        for found in rows.astype(object).to_dict("records"):
            row: Any = {key: one for key, one in found.items() if not pd.isna(one)}
            name = predictor_label(row["predictor"], row["predictor_options"])
            shown = named.get(row["predictor"], []) + of_baselines
            label = ", ".join(filter(None, [name, describe(row, shown)]))
            cell = _cell(row[value], found["ci_low"], found["ci_high"], row["best"])
            lines.setdefault(label, {"sigma_test": label})[text(row["sigma_test"])] = cell
        columns = ["sigma_test", *map(text, sorted(rows.sigma_test.unique()))]
        title = f"{test['statistic'].capitalize()} {statistics.in_words(value)} at k = {test['k']}"
        where = describe(test, tests)
        block = pd.DataFrame(lines.values(), columns=columns, dtype=object).fillna("")
        yield f"{title} ({where})" if where else title, block


def notes(table: pd.DataFrame, grid: Grid) -> list[str]:
    jobs = grid.jobs
    covered = "seeds and prompts" if table.seeds.max() > 1 else "prompts"
    best = "The best model and the best baseline are marked, whether or not intervals overlap."
    medians = [statistics.MEDIAN_NOTE] * any(job.median_cell_ids for job in jobs)
    more = [*statistics.text_notes(grid.rows), *costs(grid), *statistics.left_out(jobs)]
    return [f"± is half a 90% interval over {covered}.", best, *medians, *more]


def as_text(jobs: Sequence[JobRecord], store: Store) -> str:
    grid = Grid.by_step("", jobs, Source(store))
    rows = grid.rows
    tables = [
        summarise(rows, measure=one) for one in statistics.measures_in(statistics.at_k(rows, None))
    ]
    parts = []
    for title, block in (one for table in tables for one in blocks(table)):
        starred = block.map(lambda cell: f"{cell}*" if isinstance(cell, Best) else f"{cell} ")
        named = starred.set_index("sigma_test").rename_axis(index=None, columns="sigma_test")
        parts.append(f"{title}\n{named.to_string()}\n")
    return "\n".join([*parts, *notes(tables[0], grid)])


def threshold_lines(jobs: Sequence[JobRecord], store: Store) -> str:
    """A row a job that searched, a column a criterion. Seeds are not combined."""
    source, rows = Source(store), {}
    keys = distinguishing([job.settings for job in jobs], ignore=["sigma_test"]) or ["test_noise"]
    for job in jobs:
        line = Grid("", (job,), source)
        found = {name: str(threshold(line, name)) for name in source.thresholds(job)}
        rows[describe(job.settings, keys)] = found
    table = pd.DataFrame(rows.values(), index=list(rows)).to_string(na_rep="")
    return f"The largest sigma_test that meets each criterion [90% interval]\n{table}"


def _model_curves(job: JobRecord, store: Store) -> list[Any]:
    """Those of the first baseline that has any, in a job without a model."""
    cells = list(job.cells(store))
    return [
        read_json(folder.summary(one))["by_k"] for folder, one in cells if folder == cells[0][0]
    ]


def final_error(job: JobRecord, store: Store) -> float:
    """The model's error at the last k, averaged over `sigma_test`."""
    statistic = "median" if job.median_cell_ids else "error"
    return float(np.mean([curve[statistic][-1] for curve in _model_curves(job, store)]))


def weak_model_error(jobs: Sequence[JobRecord], store: Store) -> float | None:
    """For clean training on the paper's task: the least clean error at k = d, if it is large."""
    errors = [
        _model_curves(job, store)[0]["error"][20]
        for job in jobs
        if (s := job.settings)["sigma_train"] == s["sigma_test"][0] == 0
        and (s["task"], s["task.dim"]) == ("linear", 20)
        and s["train.steps"]
        and s.get("test_task", "linear") == "linear"
        and s.get("inputs", "standard") == s.get("test_inputs", "standard") == "standard"
        and s["eval.points"] > 20
    ]
    return min(errors) if errors and min(errors) > _WEAK_AT_K_EQUAL_D else None
