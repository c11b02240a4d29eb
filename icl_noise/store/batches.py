"""Mean errors over batches of prompts: what paired comparisons need, and an export keeps."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from icl_noise.store.files import guard_read, read_json, write_table
from icl_noise.store.layout import Folder

# Exports hold this many means a cell, so changing it needs a migration.
BATCHES = 32
_CACHED_FOLDERS, _CACHED_CELLS = 32, 4_096

Means = NDArray[np.float32]
"""`(batches, points)`, with NaN at a k where the predictor did not run."""


def compute_batch_sizes(rows: int, batches: int | None = None) -> NDArray[np.int64]:
    """Divide the rows as evenly as possible. Cells of one size are divided alike, so they pair."""
    count = min(batches or BATCHES, rows)
    return np.bincount(np.arange(rows) * count // rows)


def assign_batches(rows: int, folds: int | None = None) -> NDArray[np.int64]:
    """Return each prompt's batch. Consecutive prompts share one, or else the prompts of a fold."""
    sizes = compute_batch_sizes(rows, folds)
    if folds is None:
        return np.arange(len(sizes)).repeat(sizes)
    return np.resize((-sizes).argsort(kind="stable"), rows)


def compute_batch_means(values: NDArray[Any], folds: int | None = None) -> Means:
    batch = assign_batches(len(values), folds)
    means = [values[batch == i].mean(axis=0, dtype=np.float64) for i in range(batch.max() + 1)]
    return np.array(means, dtype=np.float32)


def leave_one_out(means: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.float64]:
    """Return the mean of all prompts, then of all but each batch, from `(batches, k)` means."""
    sums = means.astype(np.float64) * sizes[:, None]
    # Summed afresh, since subtracting one huge batch from the total would leave rounding error.
    kept = np.vstack([np.ones(len(sizes)), 1 - np.eye(len(sizes))])
    return np.asarray(kept @ sums / (kept @ sizes)[:, None])


def read_batch_means(folder: Folder) -> dict[str, Means]:
    if not folder.batch_means.exists():
        return {}
    with guard_read(folder.batch_means):
        table = pq.read_table(folder.batch_means, use_threads=False)
        rows = zip(*(column.to_numpy() for column in table.columns), strict=True)
        return {cell_id: means.reshape(-1, points) for cell_id, points, means in rows}


def write_batch_means(folder: Folder, cells: Mapping[str, Means]) -> None:
    ids = sorted(cells)
    table = {
        "cell_id": ids,
        "points": [cells[cell_id].shape[1] for cell_id in ids],
        "means": [cells[cell_id].ravel() for cell_id in ids],
    }
    write_table(folder.batch_means, table, split=["means.list.element"])


def _reduce_errors(folder: Folder, cell_id: str) -> Means:
    """Compute a cell's batch means from its per-prompt errors."""
    record = read_json(folder.summary(cell_id))
    with guard_read(folder.errors(cell_id)):
        table = pq.read_table(folder.errors(cell_id))
    ks = [int(name.removeprefix("k")) for name in table.column_names]
    at_ks = compute_batch_means(np.column_stack(table.columns), record.get("folds"))
    means = np.full((len(at_ks), record["spec"]["points"]), np.nan, dtype=np.float32)
    means[:, ks] = at_ks
    return means


class BatchReader:
    """Reads and caches a cell's batch means, which are the same in a store and in its export."""

    def __init__(self) -> None:
        self._read_exported = lru_cache(_CACHED_FOLDERS)(read_batch_means)
        self._reduce_errors = lru_cache(_CACHED_CELLS)(_reduce_errors)

    def __call__(self, folder: Folder, cell_id: str, measure: str = "error") -> Means:
        """Read the means. A task's own measure has them only where its prompts are in folds."""
        if measure != "error":
            record = read_json(folder.summary(cell_id))
            return np.array(record.get("batch_means", {}).get(measure, ()), dtype=np.float32)
        exported = {} if folder.errors(cell_id).exists() else self._read_exported(folder)
        return exported[cell_id] if cell_id in exported else self._reduce_errors(folder, cell_id)
