"""`summarise`, and the tables that a sweep prints when it ends."""

import math
import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from icl_noise.errors import UserError
from icl_noise.report import labels, statistics, views
from icl_noise.report.grid import ResultGrid
from icl_noise.report.labels import make_one_line
from icl_noise.report.options import View
from icl_noise.report.tables import BoldText, format_interval
from icl_noise.specs.settings import (
    Settings,
    describe,
    find_differing_keys,
    find_distinguishing_keys,
    format_setting,
    is_about_the_test,
    section,
)
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells
from icl_noise.store.sweeps import JobRecord

_PREDICTOR = ["predictor", "predictor_options"]
_SETTING_SECTIONS = (
    *("task", "inputs", "noise", "sigma_train", "test_task", "test_inputs", "test_noise"),
    *("sigma_test", "model", "recipe", "curriculum", "architecture", "defence"),
    *("imported", "variant", "step"),
)
_ALSO_KEYS = ("k", "seed", "run_id", "baseline_id", "scale", "conventions", *_PREDICTOR)
_BEFORE, _AFTER = ["statistic", "seeds"], ["ci_low", "ci_high", "best"]
_AGAINST = "test_noise.against"
_DEFAULT_WIDTH = 100
"""The width of a printed table, where the output is no terminal."""
_WEAK_AT_K_EQUAL_D = 0.15
"""The clean error above which a model is called weak: noisy training then gains nothing."""


def _is_setting(column: str) -> bool:
    return "." in column or section(column) in _SETTING_SECTIONS


def _list_distinct(rows: pd.DataFrame, keys: Sequence[str]) -> list[dict[Any, Any]]:
    """List each distinct row, without its empty values."""
    records = rows[list(keys)].drop_duplicates().astype(object).to_dict("records")
    return [{key: value for key, value in row.items() if not pd.isna(value)} for row in records]


def _find_varying_keys(rows: pd.DataFrame) -> list[str]:
    """Find the settings that vary among the tests, among the models, or within one baseline."""
    columns = sorted(filter(_is_setting, rows.columns), key=lambda key: "." in key)
    baseline_keys = [key for key in columns if key.startswith("baseline.")]
    test_keys = [key for key in columns if is_about_the_test(key, columns)]
    model_keys = [key for key in columns if key not in (*test_keys, *baseline_keys)]
    keys = find_differing_keys(_list_distinct(rows, test_keys))
    keys += find_differing_keys(_list_distinct(rows[rows.is_model], model_keys))
    # At sigma 0 a noise is called none, which the sigma already says.
    for noise, sigma in (("noise", "sigma_train"), ("test_noise", "sigma_test")):
        noise_keys = [key for key in columns if section(key) == noise]
        noisy = rows[(rows[sigma] > 0) & (rows.is_model | (noise == "test_noise"))]
        if len(noisy) and not find_differing_keys(_list_distinct(noisy, noise_keys)):
            keys = [key for key in keys if key not in noise_keys]
    for _, same in rows[~rows.is_model].groupby(_PREDICTOR):
        keys += find_differing_keys(_list_distinct(same, baseline_keys))
    return keys


def _drop_redundant_columns(results: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Drop `test_task` if it is `task` throughout, and `step` if no model has snapshots."""

    def is_same(key: str, other: str) -> bool:
        known = results[results[key].notna()] if key in results else results[:0]
        return known.empty or (other in known and all(known[key].eq(known[other]).fillna(False)))

    tested = [key for key in results.columns if section(key) == "test_task"]
    repeats = tested if all(is_same(key, key.removeprefix("test_")) for key in tested) else []
    repeats = [] if set(repeats) & set(by) else repeats
    repeats += ["step"] if is_same("step", "train.steps") and "step" not in by else []
    return results.drop(columns=repeats, errors="ignore")


def _name_victim(run_id: str, seed: Any, victim: str) -> str:
    """Return `test_noise.against` as it is typed, given the id of the attacked model."""
    if not (match := re.search(r"-seed(\d+)-\w+$", victim)):
        return "model" if victim == run_id else victim
    words = {int(seed == 0): "another_seed", seed: "model"}
    return words.get(int(match[1]), f"seed{match[1]}")


def _pool_attacks_over_seeds(rows: pd.DataFrame) -> pd.DataFrame:
    """Relabel attacks, so that those which differ only by the victim's seed are one test.

    A baseline that is tested on an attack gets the settings of the attacked model.
    """
    attacked = rows[rows.is_model & rows[_AGAINST].notna()]
    words = list(map(_name_victim, attacked.run_id, attacked.seed, attacked[_AGAINST]))
    options = map(str.replace, attacked.test_noise_options, attacked[_AGAINST], words)
    renamed = attacked.assign(**{_AGAINST: words, "test_noise_options": list(options)})
    if (renamed := renamed[renamed[_AGAINST] != attacked[_AGAINST]]).empty:
        return rows
    copied = ["seed", *(k for k in rows.columns if _is_setting(k) and section(k) != "baseline")]
    baselines = rows[~rows.is_model & rows.cell_id.isin(renamed.cell_id)]
    beside = baselines.drop(columns=copied).merge(renamed[["cell_id", *copied]].drop_duplicates())
    others = rows.drop([*renamed.index, *baselines.index])
    return pd.concat([others, renamed, beside], ignore_index=True)


def _select_rows_and_keys(
    results: pd.DataFrame, by: str | Sequence[str], k: int | None
) -> tuple[pd.DataFrame, list[str]]:
    """Select the rows at `k`, and the keys that tell them apart in all but their seeds."""
    if not isinstance(by, str | list | tuple) or not all(isinstance(key, str) for key in by):
        raise UserError(f"by={by!r}: should be a key or a list of keys")
    by = [views.resolve_key(key, results) for key in ([by] if isinstance(by, str) else by)]
    if wrong := [key for key in by if not (_is_setting(key) or key in _ALSO_KEYS)]:
        raise UserError(f"by={wrong[0]!r}: should be a setting, such as recipe.lr")
    if k is None:
        rows = results if "k" in by else results[statistics.is_last_k(results)]
    elif (rows := results[results.k == k]).empty:
        least, most = results.k.min(), results.k.max()
        raise UserError(f"no result is at k={k}: k runs from {least} to {most}")
    plain = {key: rows[key].cat.categories.dtype for key in rows.select_dtypes("category")}
    rows = rows.astype(plain).copy().reset_index(drop=True)
    rows = _drop_redundant_columns(rows.assign(is_model=rows.run_id.notna()), by)
    has_a_victim = pd.Series(False, rows.index)
    if _AGAINST in rows:
        rows = _pool_attacks_over_seeds(rows)
        has_a_victim = rows[_AGAINST].astype("str").str.fullmatch(r"model|another_seed|seed\d+")
    shifted = ["test_task"] if "test_task" in rows else []
    keys = [*by, *_find_varying_keys(rows), *shifted, "sigma_test", *_PREDICTOR, "k"]
    keys = list(dict.fromkeys(keys))
    for key in _select_predictor_keys(keys):
        of_a_model = rows.is_model | (has_a_victim & (key != "step"))
        rows[key] = rows[key].where(~rows.is_model if key.startswith("baseline") else of_a_model)
    return rows, keys


def _select_predictor_keys(keys: Sequence[str]) -> list[str]:
    """Select the settings of models and of baselines."""
    return [k for k in keys if not is_about_the_test(k, keys) and k not in (*_PREDICTOR, "k")]


def _mark_best(
    table: pd.DataFrame, keys: list[str], value: str, merit: "pd.Series[float]"
) -> pd.DataFrame:
    """Sort the table, and mark the best of each test. A baseline's test includes the victim."""
    tests = [key for key in keys if is_about_the_test(key, keys)]
    victims = [key for key in _select_predictor_keys(keys) if not key.startswith("baseline")]
    alike = [table[key] for key in (*tests, "k", "is_model")]
    rivals = merit.groupby(alike + [table[k].mask(table.is_model) for k in victims], dropna=False)
    best = (merit >= rivals.transform("max") - 1e-12) & (rivals.transform("size") > 1)
    order = [key for key in tests if key != "sigma_test"]
    order += ["is_baseline", *(key for key in keys if key not in order)]
    table = table.assign(best=best, is_baseline=~table.is_model)
    table = table.sort_values(order, ignore_index=True)
    return table.rename(columns={"error": value})[[*keys, *_BEFORE, value, *_AFTER]]


def summarise(
    results: pd.DataFrame,
    by: str | Sequence[str] = (),
    *,
    k: int | None = None,
    measure: str = "error",
) -> pd.DataFrame:
    """Average results over seeds at one `k`, with a 90% interval.

    By default each predictor is at the last k at which it ran, and the column `k` says which.
    A row stands for one predictor and one value of each key in `by`. Nothing but seeds is pooled,
    so any other setting that differs in `results` gets a column too. `statistic` says whether the
    mean or the median over prompts is taken. `best` marks the lowest value among the models, and
    among the baselines, that took the same test.

    >>> summarise(load_results("outputs"), by="sigma_train", k=20)
    """
    statistics.check_rows(results)
    if measure == "excess" and k is None and results.excess.notna().any():
        results = results[results.excess.notna()]  # the optimal error may stop before the last k
    rows, keys = _select_rows_and_keys(results, by, k)
    statistics.check_measure(rows, measure)
    # One statistic for all the sigmas of a noise, so that they can be read along a row.
    noises = [key for key in keys if is_about_the_test(key, keys) and key != "sigma_test"]
    table = statistics.aggregate_seeds(rows, [*keys, "is_model"], measure, compared_within=noises)
    if table.empty:
        raise UserError("the optimal predictor is the only one here, so there is no excess")
    # Among means, a median stands for a far larger mean.
    merit = table.error.where((table.statistic == "mean") | table.all_medians)
    merit *= statistics.BETTER.get(measure, math.nan)
    return _mark_best(table, keys, "error" if measure == "median" else measure, merit)


def _choose_label_keys(models: Sequence[Settings]) -> list[str]:
    """Choose every key that differs, or if those are many, enough to tell the models apart."""
    if len(keys := find_differing_keys(models)) <= labels.MAX_LISTED_KEYS:
        return keys
    first = dict.fromkeys(key for key in ("noise", "sigma_train", "defence") if key in keys)
    needed = find_distinguishing_keys([first | dict(model) for model in models])
    return list(dict.fromkeys([*first, *needed]))


def tabulate_summary(table: pd.DataFrame, in_words: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a titled table of text for each test, with a column for each sigma.

    Unless `in_words`, the tables are for a terminal, with settings as one would type them.
    """

    def describe_row(row: Settings, keys: Sequence[str]) -> str:
        part = {key: row[key] for key in keys if key in row}
        return ", ".join(labels.describe_settings(part)) if in_words else describe(part, keys)

    *keys, value = table.columns.drop([*_BEFORE, *_AFTER, *_PREDICTOR, "sigma_test", "k"])
    tests = [key for key in keys if is_about_the_test(key, keys)]
    baseline_keys = [key for key in keys if key.startswith("baseline")]
    model_keys = [key for key in keys if key not in baseline_keys]
    test_number = table.groupby(tests, dropna=False, sort=False).ngroup() if tests else table.k * 0
    for _, rows in table.groupby([test_number, "k"]):
        (test,) = _list_distinct(rows, [*tests, "k"])
        statistic = "mean" if (rows.statistic == "mean").any() else "median"
        by_name = rows.groupby("predictor") if model_keys else ()
        named = {
            name: _choose_label_keys(_list_distinct(part, model_keys)) for name, part in by_name
        }
        lines: dict[str, dict[str, str]] = {}
        for record in rows.astype(object).to_dict("records"):
            row: Any = {key: value for key, value in record.items() if not pd.isna(value)}
            shown = named.get(row["predictor"], [])
            if "sigma_train" in shown and row.get("sigma_train") == 0:  # one model under any noise
                shown = [key for key in shown if section(key) != "noise"]
            model = describe_row(row, shown)
            model = f"on the attack for {model}" if model and not row["seeds"] else model
            name = labels.label_predictor(row["predictor"], row["predictor_options"])
            label = ", ".join(filter(None, [name, describe_row(row, baseline_keys), model]))
            cell = format_interval(row[value], record["ci_low"], record["ci_high"], not in_words)
            if row["statistic"] != statistic:
                cell += " (median)"
            line = lines.setdefault(label, {"predictor": label})
            line[row["sigma_test"]] = BoldText(cell) if row["best"] else cell
        sigmas = sorted(rows.sigma_test.unique())
        block = pd.DataFrame(lines.values(), columns=["predictor", *sigmas], dtype=object)
        prefix = "tested at σ = " if in_words else ""
        block.columns = ["predictor", *(prefix + format_setting(sigma) for sigma in sigmas)]
        measure = labels.describe_measure(View(measure=value))
        title = f"{statistic.capitalize()} {measure} at k = {test['k']}"
        yield labels.append_options(title, describe_row(test, tests)), block.fillna("")


def list_summary_notes(table: pd.DataFrame, grid: ResultGrid) -> Iterator[str]:
    """Yield the notes under a summary of the grid's results."""
    yield f"Intervals are 90%, over {grid.describe_sampling_units(table.seeds.max() > 1)}."
    yield "The best model and the best baseline are marked, whether or not intervals overlap."
    if (table.statistic == "median").any():
        yield from labels.list_median_notes(grid.rows[grid.rows.k.isin(table.k)])
    yield from labels.list_job_notes(grid.rows, grid)


def _count_weights(rows: pd.DataFrame) -> "pd.Series[float]":
    """Count the weights of a linear fit.

    A table's padding does not count, a polynomial has d for each power, and a text has none.
    """

    def read_task_option(name: str) -> "pd.Series[float]":
        columns = rows.filter(regex=rf"^test_task(\.of)*\.{name}$")
        numbers: pd.DataFrame = columns.apply(pd.to_numeric, errors="coerce")
        return numbers.astype(float).max(axis=1)

    inputs = read_task_option("width").fillna(read_task_option("dim"))
    return inputs.where(rows.test_task != "text") * read_task_option("degree").fillna(1)


def _format_block(block: pd.DataFrame) -> str:
    """Lay out a block to fit the terminal: long names wrap, and further columns follow below."""
    width = shutil.get_terminal_size((_DEFAULT_WIDTH, 0)).columns
    wrap = textwrap.TextWrapper(
        max(width // 2, 40), subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    ).wrap
    names, lines = [], []
    for name, *cells in block.itertuples(index=False):
        names += wrap(make_one_line(name))
        lines.append([cell + ("*" if isinstance(cell, BoldText) else " ") for cell in cells])
        lines += [[""] * len(cells)] * (len(names) - len(lines))
    columns = pd.Index(block.columns[1:], name="sigma_test")
    return pd.DataFrame(lines, names, columns).to_string(line_width=width)


def _select_closing_ks(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Select the rows at each predictor's last k and at its k nearest to d, and explain those."""
    weights, result = _count_weights(rows), [rows.subject, rows.cell_id]
    distance = (rows.k - weights).abs()
    is_nearest = distance == distance.groupby(result).transform("min")
    is_near = is_nearest.groupby([rows.points, weights, rows.k], dropna=False).transform("any")
    shown, notes = rows[is_near | statistics.is_any_last_k(rows)], []
    if ks := format_setting(sorted(rows.k[distance == 0].unique())):
        notes.append(f"At k = {ks} there are as many demonstrations as a linear fit has weights.")
    in_table = shown.groupby(["cell_id", "k"]).subject.transform("nunique")
    if (in_table < shown.groupby("cell_id").subject.transform("nunique")).any():
        notes.append("A table lacks the predictors that did not run at its k: see eval.ks.")
    return shown, notes


def format_summary(jobs: Sequence[JobRecord], store: Store) -> str:
    """Return the tables that close a sweep."""
    grid = ResultGrid.from_jobs("", jobs, store)
    rows, k_notes = _select_closing_ks(grid.rows)
    tables = [summarise(rows, "k", measure=m) for m in statistics.list_default_measures(rows)]
    parts = [
        f"{make_one_line(title)}\n{_format_block(block)}\n"
        for table in tables
        for title, block in tabulate_summary(table, in_words=False)
    ]
    notes = list_summary_notes(tables[0], grid)
    return "\n".join([*parts, *k_notes, *notes, "± gives the longer side of an interval."])


def format_thresholds(jobs: Sequence[JobRecord], store: Store) -> str:
    """Format a row for each job and a column for each criterion. Seeds are not combined."""
    keys = find_distinguishing_keys([job.settings for job in jobs], ignore=["sigma_test"])
    rows = {}
    for job in jobs:
        line, name = ResultGrid("", (job,), store), describe(job.settings, keys or ["test_noise"])
        rows[name] = {c: str(line.threshold(c)) for c in line.read_searches(job)}
    table = pd.DataFrame(rows.values(), index=list(rows)).to_string(na_rep="")
    return f"The largest sigma_test that meets each criterion [90% interval]\n{table}"


def find_weak_model_error(jobs: Sequence[JobRecord], store: Store) -> float | None:
    """Return the least clean error at k = d on the paper's task, if it is surely large."""
    rows = read_cells(
        (job.model(store), job.cell_ids[0])
        for job in jobs
        if (s := job.settings)["sigma_train"] == s["sigma_test"][0] == 0
        and (s["task"], s["task.dim"]) == ("linear", 20)
        and s["train.steps"]
        and s.get("defence", "none") == "none"
        and s.get("test_task", "linear") == "linear"
        and s.get("inputs", "standard") == s.get("test_inputs", "standard") == "standard"
    ).query("k == 20")
    return float(rows.error.min()) if rows.ci_low.min() > _WEAK_AT_K_EQUAL_D else None
