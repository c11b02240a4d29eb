"""The models in a store: their state, their error and their size on disk."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from icl_noise.errors import UserError
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder, Store

STATES = ("done", "running", "interrupted", "failed")
_SETTINGS = ("task", "dim", "model", "train_noise", "sigma_train", "seed", "steps", "scale")


def _is_locked(store: Store, run: Folder) -> bool:
    if not store.lock_file(run.id).exists():
        return False
    try:
        with FileLock(store.lock_file(run.id), blocking=False):
            return False
    except Timeout:
        return True


def state(store: Store, run: Folder) -> str:
    if run.done.exists():
        return "done"
    if _is_locked(store, run):
        return "running"
    return "failed" if run.failed.exists() else "interrupted"


def megabytes(run: Folder) -> float:
    size = 0
    for path in run.path.rglob("*.*"):
        with suppress(FileNotFoundError):  # a running job renames its files
            size += path.stat().st_size
    return size / 1e6


def _clean_error(run: Folder) -> float | None:
    """At the last k of the longest, then the largest, test without noise."""
    cells = [read_json(path) for path in run.cells.glob("[!.]*-clean-*.json")]
    best = max(cells, key=lambda c: (c["spec"]["points"], c["spec"]["prompts"]), default=None)
    return best["by_k"]["error"][-1] if best else None


def _row(store: Store, run: Folder) -> dict[str, Any]:
    row: dict[str, Any] = {"id": run.id.rsplit("-", 1)[-1], "state": state(store, run)}
    try:
        record = read_json(run.spec)
        settings = {**record["columns"], "dim": record["spec"]["task"]["dim"]}
        options = [v for k, v in record["spec"]["task"].items() if k not in ("_target_", "dim")]
        settings["task"] = " ".join(map(str, [run.id.split(f"{settings['dim']}-")[0], *options]))
        row |= {key: settings[key] for key in _SETTINGS} | {"clean_error": _clean_error(run)}
        row["note"] = read_json(run.failed)["error"] if row["state"] == "failed" else ""
    except UserError as error:
        row["note"] = str(error)
    return {**row, "MB": megabytes(run)}


def listing(store: Store, runs: Sequence[Folder]) -> str:
    if not runs:
        return f"{store.root} has no such models"
    columns = ["id", "state", *_SETTINGS, "clean_error", "MB", "note"]
    table = pd.DataFrame([_row(store, run) for run in runs], columns=columns, dtype=object)
    total = f"{len(table)} models, {table.MB.sum():,.1f} MB"
    table["MB"] = table.MB.map("{:.1f}".format)
    table["clean_error"] = table.clean_error.map("{:.4f}".format, na_action="ignore")
    notes = [f"{name}: {note}" for name, note in zip(table.id, table.note, strict=True) if note]
    return "\n".join(
        [table.drop(columns="note").astype(object).fillna("").to_string(index=False), total, *notes]
    )


def remove(store: Store, runs: Sequence[Folder]) -> None:
    """All of them, or none if a job is using one."""
    with ExitStack() as held:
        store.lock_file("any").parent.mkdir(exist_ok=True)
        for run in runs:
            try:
                held.enter_context(FileLock(store.lock_file(run.id), blocking=False))
            except Timeout:
                raise UserError(f"a job is using {run.id}; nothing was removed") from None
        for run in runs:
            # Out of runs/ in one step, so that a kill never leaves half a model there.
            leaving = store.root / f".removing-{run.id}"
            shutil.rmtree(leaving, ignore_errors=True)
            shutil.rmtree(run.path.rename(leaving))
