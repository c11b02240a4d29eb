"""Reading a store as tidy tables."""

import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.specs import labels, settings
from icl_noise.specs.fingerprints import edited
from icl_noise.specs.language_models import is_language_model
from icl_noise.store import tails
from icl_noise.store.batches import BatchReader, batch_sizes
from icl_noise.store.files import read_json, reading
from icl_noise.store.layout import Folder, Store
from icl_noise.store.migrations import VERSION
from icl_noise.store.records import tested_other_weights
from icl_noise.store.sweeps import find_sweep

_EXCESS_COLUMNS = ("floor", "floor_error", "excess", "excess_low", "excess_high", "median_excess")
TOLERANCE = 0.02
"""The share of a floor that may be due to sampling."""


def _half_width(differences: Array, prompts: int) -> Array:
    """Return half of Student's 90% interval for a mean difference, from its batch means."""
    from scipy.special import stdtrit

    sizes = batch_sizes(prompts, len(differences))
    spread = sizes @ (differences - sizes @ differences / prompts) ** 2 / (len(sizes) - 1)
    return np.asarray(stdtrit(len(sizes) - 1, 0.95) * np.sqrt(spread / prompts))


def _add_excess(table: pd.DataFrame) -> pd.DataFrame:
    """Add the optimal error and the excess over it to rows of a `folder`, cell and k.

    Only the posterior mean has an `own_error`, its Monte Carlo error. Of several, the one of the
    latest version with the least such error counts.
    """
    keys = ["cell_id", "k"]
    floors = table[table.own_error <= TOLERANCE * table.error]
    ages = {folder: -folder.read_spec()["spec"]["version"] for folder in set(floors.folder)}
    floors = floors.assign(age=floors.folder.map(ages)).sort_values(["age", "own_error"])
    floor = table[keys].merge(floors.drop_duplicates(keys), on=keys, how="left")
    read, half = BatchReader(), np.full(len(table), np.nan)
    pairs = table.assign(lowest=floor.folder).dropna(subset="lowest")
    for _, rows in pairs.groupby(["folder", "lowest", "cell_id"], sort=False):
        first = rows.iloc[0]
        mine, lowest = (read(first[key], first.cell_id)[:, rows.k] for key in ("folder", "lowest"))
        half[rows.index] = _half_width(mine.astype(np.float64) - lowest, first.prompts)
    excess = table.error - floor.error
    medians = table["median"] - floor["median"]
    values = (floor.error, floor.own_error, excess, excess - half, excess + half, medians)
    return table.assign(**dict(zip(_EXCESS_COLUMNS, values, strict=True)))


_COLUMNS = {
    "predictor": "str",
    "run_id": "str",
    "task": "str",
    "dim": "int64",
    "model": "str",
    "train_noise": "str",
    "sigma_train": "float64",
    "seed": "Int64",
    "test_noise": "str",
    "sigma_test": "float64",
    "k": "int64",
    "error": "float64",
    "median": "float64",
    "ci_low": "float64",
    "ci_high": "float64",
    "prompts": "int64",
    "cell_id": "str",
    "points": "int64",
    "target": "str",
    "eval_seed": "int64",
    "predictor_options": "str",
    "task_options": "str",
    "train_noise_options": "str",
    "test_noise_options": "str",
    "steps": "Int64",
    "train_points": "Int64",
    "train_target": "str",
    "curriculum": "str",
    "precision": "str",
    "recipe": "str",
    "scale": "str",
    "median_low": "float64",
    "median_high": "float64",
    "own_error": "float64",
}
_BY_K = ["k", "error", "median", "ci_low", "ci_high", "median_low", "median_high", "own_error"]
_FLAGS = {"finite_mean": "bool", "heavy_tails": "bool"}
_OTHER_COLUMNS = (
    *("baseline_id", "infinite_variance", "step", "noise", "inputs", "test_task", "test_inputs"),
    *("architecture", "no_number", "clipped", "folder", "job", "subject", "is_model", "statistic"),
    *("seeds", "best", "best_possible", "ratio", "line", "study", "experiment", "conventions"),
    *(*_FLAGS, "heavy_cell", "has_mean", "is_compared", "ks", "defence", "passes", VERSION),
)
_MOST_PLAIN_ROWS = 250_000
"""Settings take about 1.5 kB a row, and a tenth of that as categoricals."""
_DTYPES = {bool: "boolean", int: "Int64", float: "float64", str: "str"}


def _make_column(values: list[Any]) -> "pd.Series[Any]":
    """Make a column of one type. Lists, and mixed types such as 1 and 1.0, become JSON text."""
    kinds = set(map(type, values)) - {type(None)}
    if int in kinds and any(type(v) is int and abs(v) >= 2**63 for v in values):
        kinds.add(list)
    if len(kinds) <= 1 and (dtype := _DTYPES.get(next(iter(kinds), str))):
        return pd.Series(values, dtype=dtype)
    texts = [v if v is None else json.dumps(v, separators=(",", ":")) for v in values]
    return pd.Series(texts, dtype="str")


def tabulate_settings(rows: Iterable[settings.Settings]) -> pd.DataFrame:
    """Make a table of settings in which values that differ stay different."""
    columns, count = defaultdict[str, list[Any]](list), 0
    for count, row in enumerate(rows, 1):
        for key, value in row.items():
            if len(column := columns[key]) < count - 1:
                column += [None] * (count - 1 - len(column))
            column.append(sys.intern(value) if type(value) is str else value)
    padded = ((key, (c := columns.pop(key)) + [None] * (count - len(c))) for key in list(columns))
    return pd.DataFrame({key: _make_column(values) for key, values in padded}, copy=False)


def disambiguate_model_names(runs: Iterable[Folder]) -> dict[str, str]:
    """Return longer names, by id, for the language models that differ and share a name.

    Each gets as much of its path as tells them apart, and if none does its revision.
    """
    alike: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for run in runs:
        if run.done.exists() and is_language_model((record := run.read_spec())["spec"]):
            spec = record["spec"]
            path = read_json(run.done).get("source", spec["name"])
            alike[record["columns"]["model"]][run.id] = path, spec["revision"]
    names = {}
    for models in alike.values():
        paths = {Path(path).parts for path, _ in models.values()}
        depths = range(1, max(map(len, paths)) + 1)
        depth = next(n for n in depths if len({parts[-n:] for parts in paths}) == len(paths))
        for run_id, (path, revision) in models.items() if len({*models.values()}) > 1 else ():
            has_changed = any(p == path and r != revision for p, r in models.values())
            name = Path(*Path(path).parts[-depth:]).as_posix()
            names[run_id] = f"{name}@{revision[:7]}" if has_changed else name
    return names


def is_reserved_column(name: str) -> bool:
    """Whether a measure of this name would be taken for something else in results or figures."""
    taken = (*_COLUMNS, *_EXCESS_COLUMNS, *_OTHER_COLUMNS)
    return name in taken or name.endswith(("_low", "_high", "_options"))


def _read_labelled_cells(
    cells: Collection[tuple[Folder, str]],
) -> Iterator[tuple[dict[str, Any], Any]]:
    subjects = cache(lambda folder: labels.label_subject(folder.read_spec(), folder.id))
    code: dict[str, str] = {}
    names = disambiguate_model_names(dict.fromkeys(folder for folder, _ in cells))
    for folder, cell_id in cells:
        record = folder.read_cell(cell_id)
        label, problems = labels.label_result(subjects(folder), record), []
        label["heavy_cell"] = tails.is_heavy_cell(label, record)
        label[VERSION] = record[VERSION]
        if name := names.get(folder.id):
            label |= {"predictor": name, "model": name}
        for made_by, fingerprint in record.get("code", {}).items():
            # With another option, such as a new `version`, other code is to be expected.
            parts = {settings.section(key) for key, value in label.items() if value == made_by}
            key = repr(sorted(pair for pair in label.items() if settings.section(pair[0]) in parts))
            if edited(
                {made_by: fingerprint}, {made_by: code.setdefault(made_by + key, fingerprint)}
            ):
                problems.append(
                    f"some of these results came from other source code of {made_by}: "
                    "repeat their commands"
                )
        if tested_other_weights(folder, record):
            problems.append(
                f"{folder.summary(cell_id)} tested another copy of its model than the stored one; "
                "repeat the command that made it"
            )
        for problem in problems:
            warnings.warn(problem, stacklevel=6)
        yield label, record


def read_cells(cells: Iterable[tuple[Folder, str]]) -> pd.DataFrame:
    """Read a row for each k of each (predictor, cell id). Only these give the optimal error."""
    cells = list(cells)
    curves: list[dict[str, Array]] = []

    # A record is dropped once it is read: as Python's objects its numbers take four times the room.
    def rows_of_labels() -> Iterator[settings.Settings]:
        for label, record in _read_labelled_cells(cells):
            ks = np.array(record["by_k"].get("k", range(record["spec"]["points"])))
            by_k = record["by_k"] | {
                "k": ks,
                "finite_mean": tails.has_finite_mean(label, record, ks),
                "heavy_tails": tails.has_heavy_tails(label, record, ks),
            }
            curves.append({name: np.array(curve, np.float64) for name, curve in by_k.items()})
            yield label

    cell_table = tabulate_settings(rows_of_labels())
    lengths = [len(by_k["k"]) for by_k in curves]
    measures = dict.fromkeys([*_BY_K, *_FLAGS, *(name for by_k in curves for name in by_k)])
    always = {"baseline_id": "str", "infinite_variance": "bool", "heavy_cell": "bool"}
    dtypes = {key: dtype for key, dtype in (_COLUMNS | always).items() if key not in measures}
    cell_table = cell_table.reindex(columns=list(dict.fromkeys([*dtypes, *cell_table]))).astype(
        dtypes
    )
    if sum(lengths) > _MOST_PLAIN_ROWS:
        repeated = (
            key for key in cell_table.columns if "." in key or cell_table[key].dtype == "str"
        )
        cell_table = cell_table.astype(dict.fromkeys(repeated, "category"))
    cell_index = np.repeat(np.arange(len(cells)), lengths)
    columns: dict[str, Any] = {
        key: cell_table[key].array.take(cell_index) for key in cell_table.columns
    }
    for name in measures:
        parts = (by_k.get(name, by_k["k"] * np.nan) for by_k in curves)
        columns[name] = np.concatenate([np.empty(0), *parts])
    table = pd.DataFrame(columns, copy=False).astype({"k": "int64"} | _FLAGS)

    has_optimum = table.cell_id.isin(table.cell_id[table.own_error.notna()].unique())
    folders = np.array([folder for folder, _ in cells], dtype=object)[cell_index[has_optimum]]
    rows = table.loc[has_optimum, ["predictor", "cell_id", "prompts", *_BY_K]].assign(
        folder=folders
    )
    with_excess = _add_excess(rows.reset_index(drop=True)).set_axis(rows.index)
    table = pd.concat([table, with_excess[list(_EXCESS_COLUMNS)].reindex(table.index)], axis=1)
    return table[list(dict.fromkeys([*_COLUMNS, *_EXCESS_COLUMNS, *table]))]


def read_history(run: Folder) -> pd.DataFrame:
    with reading(run.history):
        return pd.read_parquet(run.history)


def load_results(store: str | Path = "outputs", sweep: str | None = None) -> pd.DataFrame:
    """Load the finished results of a store or of one sweep: a row for each predictor, cell and k.

    The training columns are empty for baselines. At sigma 0 every noise is the same, so
    `train_noise` or `test_noise` is "none" there. docs/reference.md lists the columns.
    """
    opened = Store.open(store)
    record = None if sweep is None else find_sweep(opened, sweep)
    if record:
        asked = dict.fromkeys(pair for job in record.jobs for pair in job.cells(opened))
        cells = [(folder, cell_id) for folder, cell_id in asked if folder.summary(cell_id).exists()]
    else:
        cells = [(folder, cell_id) for folder in opened.subjects() for cell_id in folder.cell_ids()]
    rows = read_cells(cells)
    rows.attrs = {"store": str(opened.root.absolute()), "sweep": record and record.id}
    return rows
