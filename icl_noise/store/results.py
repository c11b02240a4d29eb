"""Reading a store as tidy tables."""

import math
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from icl_noise.store.excess import with_excess
from icl_noise.store.files import read_json, reading
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import from_other_weights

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


def read_cells(cells: Iterable[tuple[Folder, str]]) -> pd.DataFrame:
    """A row a k for each (predictor, cell id). Floors are taken from among these alone."""
    rows = []
    for folder, cell_id in cells:
        record = read_json(folder.summary(cell_id))
        if from_other_weights(folder, record):
            warnings.warn(
                f"{folder.summary(cell_id)} tested another copy of its model than the stored one; "
                "repeat the command that made it",
                stacklevel=2,
            )
        by_k = {"k": range(record["columns"]["points"]), **record["by_k"]}
        by_k = {name: by_k.get(name, [math.nan] * len(by_k["k"])) for name in _BY_K}
        columns = read_json(folder.spec)["columns"] | record["columns"]
        rows.append({**columns, **by_k, "folder": folder})
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "folder"]).explode(_BY_K, ignore_index=True)
    return with_excess(table.astype(_COLUMNS)).drop(columns="folder")


def read_history(run: Folder) -> pd.DataFrame:
    with reading(run.history):
        return pd.read_parquet(run.history)


def load_results(store: str | Path = "outputs") -> pd.DataFrame:
    """Every finished result in a store: a row a predictor, cell and `k`.

    The training columns are empty for baselines. At sigma 0 every noise is the same, so
    `train_noise` or `test_noise` is "none" there. docs/store.md lists the columns.
    """
    opened = Store.open(store)
    return read_cells(
        (folder, summary.stem)
        for folder in opened.runs() + opened.baselines()
        for summary in sorted(folder.cells.glob("[!.]*.json"))
    )
