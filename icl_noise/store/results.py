"""Reading a store as tidy tables."""

import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.specs import EvalSpec, labels, settings
from icl_noise.specs.language_models import is_language_model
from icl_noise.store import tails
from icl_noise.store.batches import BatchReader, compute_batch_sizes
from icl_noise.store.files import guard_read, read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import tested_other_weights
from icl_noise.store.migrations import VERSION
from icl_noise.store.sweeps import find_sweep

_EXCESS_COLUMNS = ("floor", "floor_error", "excess", "excess_low", "excess_high", "median_excess")
TOLERANCE = 0.02
"""The share of a floor that may be due to sampling."""


def _compute_half_width(differences: Array, prompts: int) -> Array:
    """Return half of Student's 90% interval for a mean difference, from its batch means."""
    from scipy.special import stdtrit

    sizes = compute_batch_sizes(prompts, len(differences))
    spread = sizes @ (differences - sizes @ differences / prompts) ** 2 / (len(sizes) - 1)
    return np.asarray(stdtrit(len(sizes) - 1, 0.95) * np.sqrt(spread / prompts))


def _compute_excess(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the optimal error and the excess over it, for those rows that have an optimal error.

    Only the posterior mean has an `own_error`, its Monte Carlo error. Of several, the one of the
    latest version with the least such error counts.
    """
    keys = ["cell_id", "k"]
    floors = rows[rows.own_error <= TOLERANCE * rows.error]
    ages = {folder: -folder.read_spec()["spec"]["version"] for folder in set(floors.folder)}
    floors = floors.assign(age=floors.folder.map(ages)).sort_values(["age", "own_error"])
    floors = floors.drop_duplicates(keys).set_index(keys).add_prefix("floor_")
    rows = rows.reset_index(names="row").merge(floors.reset_index(), on=keys).set_index("row")
    read, half = BatchReader(), pd.Series(np.nan, rows.index)
    for _, pair in rows.groupby(["folder", "floor_folder", "cell_id"], sort=False):
        first = pair.iloc[0]
        means, floor = read(first.folder, first.cell_id), read(first.floor_folder, first.cell_id)
        differences = (means.astype(np.float64) - floor)[:, pair.k]
        half[pair.index] = _compute_half_width(differences, first.prompts)
    excess, medians = rows.error - rows.floor_error, rows["median"] - rows.floor_median
    values = (rows.floor_error, rows.floor_own_error, excess, excess - half, excess + half, medians)
    return pd.DataFrame(dict(zip(_EXCESS_COLUMNS, values, strict=True))).rename_axis(None)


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
_LATER_COLUMNS = {"baseline_id": "str", "infinite_variance": "bool", "heavy_cell": "bool"}
_BY_K = ["k", "error", "median", "ci_low", "ci_high", "median_low", "median_high", "own_error"]
_FLAGS = {"finite_mean": "bool", "heavy_tails": "bool"}
_OTHER_COLUMNS = (
    *("step", "noise", "inputs", "test_task", "test_inputs"),
    *("architecture", "no_number", "clipped", "folder", "job", "subject", "is_model", "statistic"),
    *("seeds", "best", "best_possible", "ratio", "line", "study", "experiment", "conventions"),
    *(*_FLAGS, "has_mean", "is_compared", "ks", "defence", "passes", VERSION),
)
_MOST_PLAIN_ROWS = 250_000
"""Past this many rows, settings become categoricals: a tenth of their 1.5 kB a row."""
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


def tabulate_settings(rows: Sequence[settings.Settings]) -> pd.DataFrame:
    """Make a table of settings in which values that differ stay different."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return pd.DataFrame({key: _make_column([row.get(key) for row in rows]) for key in keys})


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
    taken = (*_COLUMNS, *_LATER_COLUMNS, *_EXCESS_COLUMNS, *_OTHER_COLUMNS)
    return name in taken or name.endswith(("_low", "_high", "_options"))


def _warn_if_mixed(folder: Folder, record: settings.Settings, seen: dict[str, str]) -> None:
    """Warn of a result from other weights than the stored ones, or other code than those `seen`."""
    for path, fingerprint in record.get("code", {}).items():
        name_and_version = f"{path}:{fingerprint.rpartition(':')[0]}"
        if seen.setdefault(name_and_version, fingerprint) != fingerprint:
            problem = f"some of these results came from other source code of {path}"
            warnings.warn(f"{problem}: repeat their commands", stacklevel=5)
    if tested_other_weights(folder, record):
        path = folder.summary(record["columns"]["cell_id"])
        problem = f"{path} tested another copy of its model than the stored one"
        warnings.warn(f"{problem}; repeat the command that made it", stacklevel=5)


def _read_records(cells: list[tuple[Folder, str]]) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Read a row of labels for each cell, and its curves: each measure as an array over k."""
    folders = dict.fromkeys(folder for folder, _ in cells)
    subjects = {f.id: labels.label_subject(f.read_spec(), f.id) for f in folders}
    for run_id, name in disambiguate_model_names(folders).items():
        subjects[run_id] |= {"predictor": name, "model": name}
    rows, curves = [], []
    code: dict[str, str] = {}
    for folder, cell_id in cells:
        record = folder.read_cell(cell_id)
        _warn_if_mixed(folder, record, code)
        label = labels.label_result(subjects[folder.id], record)
        label |= {"heavy_cell": tails.is_heavy_cell(label, record), VERSION: record[VERSION]}
        # Shared strings and arrays keep a large store in a fraction of the memory.
        rows.append({sys.intern(key): _intern_text(value) for key, value in label.items()})
        by_k = {name: np.array(curve, np.float64) for name, curve in record["by_k"].items()}
        ks = np.array(record["by_k"].get("k", range(record["spec"]["points"])), np.int64)
        curves.append(by_k | {"k": ks} | tails.flag_ks(label, record, ks))
    return tabulate_settings(rows), curves


def _intern_text(value: Any) -> Any:
    return sys.intern(value) if type(value) is str else value


def read_cells(cells: Iterable[tuple[Folder, str]]) -> pd.DataFrame:
    """Read a row for each k of each (predictor, cell id). Excess is over a floor among these."""
    cells = list(cells)
    by_cell, curves = _read_records(cells)
    dtypes = {key: dtype for key, dtype in (_COLUMNS | _LATER_COLUMNS).items() if key not in _BY_K}
    by_cell = by_cell.reindex(columns=list(dict.fromkeys([*dtypes, *by_cell]))).astype(dtypes)
    cell_of_row = np.repeat(np.arange(len(cells)), [len(by_k["k"]) for by_k in curves])
    if len(cell_of_row) > _MOST_PLAIN_ROWS:
        repeated = [key for key in by_cell.columns if "." in key or by_cell[key].dtype == "str"]
        by_cell = by_cell.astype(dict.fromkeys(repeated, "category"))
    table = by_cell.take(cell_of_row).reset_index(drop=True)
    measures = {}
    for name in dict.fromkeys([*_BY_K, *_FLAGS, *(name for by_k in curves for name in by_k)]):
        parts = (by_k.get(name, by_k["k"] * np.nan) for by_k in curves)
        measures[name] = np.concatenate([np.empty(0), *parts])
    table = table.join(pd.DataFrame(measures, copy=False).astype({"k": "int64"} | _FLAGS))
    folders = np.array([folder for folder, _ in cells], dtype=object)[cell_of_row]
    errors = table[["cell_id", "k", "prompts", "error", "median", "own_error"]]
    table = table.join(_compute_excess(errors.assign(folder=folders)))
    return table[list(dict.fromkeys([*_COLUMNS, *_EXCESS_COLUMNS, *table]))]


def read_history(run: Folder) -> pd.DataFrame:
    with guard_read(run.history):
        return pd.read_parquet(run.history)


def read_attack(store: Store, cell: EvalSpec) -> Array:
    """Read what a worst case adds to each label, as `(prompts, points)`."""
    assert cell.victim
    if not (path := store.subject(cell.victim).attack(cell.id)).exists():
        why = "an export has none" if store.is_export else "repeat the command that makes it"
        raise UserError(f"the worst case for {cell.victim} is not stored: {why}")
    with guard_read(path):
        return np.ascontiguousarray(pd.read_parquet(path))


def load_results(store: str | Path = "outputs", sweep: str | None = None) -> pd.DataFrame:
    """Load the finished results of a store or of one sweep: a row for each predictor, cell and k.

    The training columns are empty for baselines. At sigma 0 every noise is the same, so
    `train_noise` or `test_noise` is "none" there. docs/reference.md lists the columns.
    """
    opened = Store.open(store)
    record = None if sweep is None else find_sweep(opened, sweep)
    if record:
        asked = dict.fromkeys(pair for job in record.jobs for pair in job.list_cells(opened))
        cells = [(folder, cell_id) for folder, cell_id in asked if folder.summary(cell_id).exists()]
    else:
        cells = [(f, cell_id) for f in opened.list_subjects() for cell_id in f.list_cell_ids()]
    rows = read_cells(cells)
    rows.attrs = {"store": str(opened.root.absolute()), "sweep": record and record.id}
    return rows
