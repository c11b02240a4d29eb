"""Reading a store as tidy tables."""

import json
import math
import warnings
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from icl_noise.specs import settings
from icl_noise.specs.fingerprints import changed_code
from icl_noise.specs.language_models import is_language_model
from icl_noise.store import excess
from icl_noise.store.files import read_json, reading
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import from_other_weights
from icl_noise.store.sweeps import find_sweep, load_sweeps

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
SHORT_NAMES = {
    "dim": "task.dim",
    "train_noise": "noise",
    "train_noise_options": "noise_options",
    **{name: f"eval.{name}" for name in ("prompts", "points", "target")},
    **{name: f"train.{name}" for name in ("steps", "precision")},
    **{name: name.replace("_", ".") for name in ("eval_seed", "train_points", "train_target")},
}
"""Columns that repeat the column of a config key."""
_BY_K = ["k", "error", "median", "ci_low", "ci_high", "median_low", "median_high", "own_error"]
_OTHER_COLUMNS = (
    *("baseline_id", "infinite_variance", "step", "noise", "inputs", "test_task", "test_inputs"),
    *("architecture", "no_number", "clipped", "folder", "job", "subject", "is_model", "statistic"),
    *("seeds", "best", "best_possible", "ratio", "line", "study", "experiment", "conventions"),
)
_DTYPES = {bool: "boolean", int: "Int64", float: "float64", str: "str"}


def _column(values: list[Any]) -> "pd.Series[Any]":
    """Of one type. Lists, and values of several types such as 1 and 1.0, become JSON text."""
    kinds = {list if type(v) is int and abs(v) >= 2**63 else type(v) for v in values} - {type(None)}
    if len(kinds) <= 1 and (dtype := _DTYPES.get(next(iter(kinds), str))):
        return pd.Series(values, dtype=dtype)
    texts = [v if v is None else json.dumps(v, separators=(",", ":")) for v in values]
    return pd.Series(texts, dtype="str")


def table_of(rows: Sequence[settings.Settings]) -> pd.DataFrame:
    """Settings as a table in which values that differ stay different."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return pd.DataFrame({key: _column([row.get(key) for row in rows]) for key in keys})


def subject_settings(folder: Folder) -> dict[str, Any]:
    """The columns that say which model or baseline a folder holds."""
    record = folder.read_spec()
    spec = record["spec"]
    names: dict[str, Any] = record["columns"]
    if "run_id" not in names:
        return names | {"baseline_id": folder.id} | settings.of_baseline(spec, names["predictor"])
    noise = {"noise": names["train_noise"], "noise_options": names["train_noise_options"]}
    if is_language_model(spec):
        return names | noise | settings.of_language_model(spec)
    found = {"inputs": "standard", "inputs_options": "", "step": spec["steps"]} | names | noise
    return found | settings.of_training(spec) | {"seed": names["seed"]}


def is_a_column(name: str) -> bool:
    """Whether a measure of this name would be taken for something else in results or figures."""
    taken = (*_COLUMNS, *excess.COLUMNS, *_OTHER_COLUMNS)
    return name in taken or name.endswith(("_low", "_high", "_options"))


def _labelled(subject: settings.Settings, record: settings.Settings) -> dict[str, Any]:
    """`task` is the one that a model was trained on, and for any other predictor the test's."""
    names = record["columns"]
    test = {"test_inputs": "standard", "test_inputs_options": "", **names}
    test |= {"test_task": names["task"], "test_task_options": names["task_options"]}
    test |= settings.of_cell(record["spec"])
    # A run of format 1 has no name for its task, and is named after its cell where the two agree.
    if "task._target_" in subject:
        test = {key: value for key, value in test.items() if not key.startswith("task.")}
        if "task" not in subject and _task_of(subject) != settings.flat(record["spec"]["task"]):
            options = (
                f"{k}={v}" for k, v in _task_of(subject).items() if k not in ("_target_", "dim")
            )
            name = subject["task._target_"].rsplit(".", 1)[-1].lower()
            test |= {"task": name, "task_options": ", ".join(options)}
    return {**subject, **test, **subject}


def _task_of(subject: settings.Settings) -> dict[str, Any]:
    return {key[5:]: value for key, value in subject.items() if key.startswith("task.")}


def read_cells(cells: Iterable[tuple[Folder, str]], heavy: Collection[str] = ()) -> pd.DataFrame:
    """A row a k for each (predictor, cell id). Floors are taken from among these alone.

    `heavy` has the ids of cells whose noise has an infinite variance, which format 1 did not store.
    """
    labels, curves, folders = [], [], []
    subjects, code = cache(subject_settings), dict[str, str]()
    for folder, cell_id in cells:
        record = read_json(folder.summary(cell_id))
        label, doubts = _labelled(subjects(folder), record), []
        label.setdefault("infinite_variance", cell_id in heavy)
        for made_by, own in record.get("code", {}).items():
            # With another option, such as a new `version`, other code is to be expected.
            parts = {settings.section(key) for key, value in label.items() if value == made_by}
            key = repr(sorted(pair for pair in label.items() if settings.section(pair[0]) in parts))
            doubts += changed_code({made_by: own}, {made_by: code.setdefault(key, own)})
        if from_other_weights(folder, record):
            doubts.append(
                f"{folder.summary(cell_id)} tested another copy of its model than the stored one; "
                "repeat the command that made it"
            )
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=3)
        by_k = {"k": range(record["columns"]["points"]), **record["by_k"]}
        curves.append(by_k)
        folders.append(folder)
        labels.append(label)
    names = list(dict.fromkeys([*_BY_K, *(name for by_k in curves for name in by_k)]))
    whole = [[by_k.get(name, [math.nan] * len(by_k["k"])) for name in names] for by_k in curves]
    numbers = (
        pd.DataFrame(whole, columns=names)
        .assign(folder=pd.Series(folders, dtype=object))
        .explode(names)
    )
    numbers = numbers.astype(dict.fromkeys(names[1:], "float64"))
    table = table_of(labels).reindex(numbers.index).assign(**numbers).reset_index(drop=True)
    always = {"baseline_id": "str", "infinite_variance": "bool"}
    more = [*always, *(key for key in table if key not in {*_COLUMNS, *always, "folder"})]
    table = table.reindex(columns=[*_COLUMNS, "folder", *more]).astype(_COLUMNS | always)
    first = excess.with_excess(table[[*_COLUMNS, "folder"]]).drop(columns="folder")
    return pd.concat([first, table[more]], axis=1)


def read_history(run: Folder) -> pd.DataFrame:
    with reading(run.history):
        return pd.read_parquet(run.history)


def load_results(store: str | Path = "outputs", sweep: str | None = None) -> pd.DataFrame:
    """The finished results of a store, or of one of its sweeps: a row a predictor, cell and `k`.

    The training columns are empty for baselines. At sigma 0 every noise is the same, so
    `train_noise` or `test_noise` is "none" there. docs/store.md lists the columns.
    """
    opened = Store.open(store)
    if sweep is not None:
        jobs = find_sweep(opened, sweep).jobs
        asked = dict.fromkeys(pair for job in jobs for pair in job.cells(opened))
        cells = [(folder, cell_id) for folder, cell_id in asked if folder.summary(cell_id).exists()]
    else:
        jobs = tuple(job for one in load_sweeps(opened) for job in one.jobs)
        cells = [(folder, cell_id) for folder in opened.subjects() for cell_id in folder.cell_ids()]
    return read_cells(cells, {cell_id for job in jobs for cell_id in job.median_cell_ids})
