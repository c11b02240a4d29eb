"""The models and sweeps in a store: listing them and removing them."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import pandas as pd
from filelock import Timeout

from icl_noise.errors import UserError
from icl_noise.specs.settings import differing, text
from icl_noise.store.files import os_lock, read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.results import subject_settings
from icl_noise.store.sweeps import find_sweep, load_sweeps, training_command

STATES = ("done", "running", "interrupted", "failed")
_ALWAYS = {
    **{"task": "task", "task.dim": "dim", "model": "model", "noise": "train_noise"},
    **{"sigma_train": "sigma_train", "seed": "seed", "train.steps": "steps", "scale": "scale"},
}
"""The settings that are listed even if all models share them, and their headings."""
_WIDTH = 120


def _is_locked(store: Store, run: Folder) -> bool:
    if not store.lock_file(run.id).exists():
        return False
    try:
        with os_lock(store.lock_file(run.id), wait=False):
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
    """At the last k of the longest, then the largest, test without noise or shift."""
    cells = [read_json(path) for path in run.cells.glob("[!.]*-clean-*.json")]
    own = run.read_spec()["spec"]
    cells = [c for c in cells if all(c["spec"].get(k) == own.get(k) for k in ("task", "inputs"))]
    best = max(cells, key=lambda c: (c["spec"]["points"], c["spec"]["prompts"]), default=None)
    return best["by_k"]["error"][-1] if best else None


def _settings(run: Folder) -> dict[str, Any]:
    """With names first, since a name hides the details that follow from it."""
    found = subject_settings(run)
    if "task.dim" not in found:  # a language model
        own = {key: found[key] for key in found if key.partition(".")[0] == "model"}
        return own | {"model.revision": found["model.revision"][:12]}
    # In format 1 a model's names do not include its task's, but its id starts with that.
    names = {"task": run.id.split(f"{found['task.dim']}-")[0]}
    names |= {key: found[key] for key in ("model", "inputs", "noise", "recipe", "curriculum")}
    names |= {"at_step": found["step"]} if found["step"] < found["train.steps"] else {}
    return names | {key: found[key] for key in found if key in _ALWAYS or "." in key}


def _shown(value: Any) -> str:
    """Quoted if it is empty, or has spaces or line breaks."""
    return word if (word := text(value)).split() == [word] else repr(word)


def _wrapped(line: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        line, _WIDTH, initial_indent=indent, subsequent_indent="    ", break_on_hyphens=False
    )


def _lines(table: pd.DataFrame) -> list[str]:
    return table.fillna("").rename(columns=_ALWAYS).to_string(index=False).splitlines()


def _with_details_below(table: pd.DataFrame, details: list[str]) -> list[str]:
    """Under each row, those of `details` in which it is unlike most models."""
    usual = {key: Counter(table[key].fillna("null")).most_common(1)[0][0] for key in details}
    heading, *rows = _lines(table.drop(columns=details))
    lines = [heading]
    for line, (_, row) in zip(rows, table.iterrows(), strict=True):
        own = row[details].fillna("null") if pd.notna(row["task"]) else row[details].dropna()
        unusual = (f"{key}={value}" for key, value in own.items() if value != usual[str(key)])
        lines += [line, *_wrapped(" ".join(unusual), "    ")]
    others = " ".join(f"{key}={value}" for key, value in usual.items() if value != "null")
    return lines + _wrapped(others and f"Unless a model says otherwise: {others}")


def listing(store: Store, runs: Sequence[Folder]) -> str:
    """With every setting that differs: in a column if they all fit, and otherwise below."""
    if not runs:
        return f"{store.root} has no such models"
    rows, settings, notes = [], [], []
    for run in runs:
        row: dict[str, Any] = {"id": run.id.rsplit("-", 1)[-1], "state": state(store, run)}
        try:
            settings.append(_settings(run))
            row |= {key: _shown(value) for key, value in settings[-1].items() if value is not None}
            row["clean_error"] = "" if (error := _clean_error(run)) is None else f"{error:.4f}"
            if row["state"] == "failed":
                notes.append(f"{row['id']}: {read_json(run.failed)['error']}")
        except UserError as damage:
            notes.append(f"{row['id']}: {damage}")
        rows.append(row | {"MB": megabytes(run)})
    details = [key for key in differing(settings) if key not in _ALWAYS]
    keys = ["id", "state", *_ALWAYS, *details, "clean_error", "MB"]
    table = pd.DataFrame(rows, columns=keys, dtype=object)
    total = f"{len(table)} models, {table.MB.sum():,.1f} MB"
    table["MB"] = table.MB.map("{:.1f}".format)
    if len((lines := _lines(table))[0]) > _WIDTH:
        lines = _with_details_below(table, details)
    return "\n".join([*lines, total, *notes])


def parent_of(run: Folder) -> str | None:
    with suppress(UserError):
        return run.read_spec()["spec"].get("init_from")  # type: ignore[no-any-return]
    return None


def sweep_listing(store: Store) -> str:
    lines = [
        f"{sweep.name}: {len(sweep.jobs)} jobs, {len(sweep.missing(store))} results missing\n"
        f"    {training_command(sweep.arguments, store)}"
        for sweep in load_sweeps(store)
    ]
    return "\n".join(lines) or f"{store.root} has no sweeps"


def remove_sweep(store: Store, name: str) -> str:
    """Its record and its figures. Its models stay, since other sweeps may share them."""
    on_disk = [path.stem for path in store.sweeps.glob("*.json")]
    # A record that cannot be read is still found by its id.
    sweep_id = name if name in on_disk else find_sweep(store, name, exact=True).id
    shutil.rmtree(store.figures / sweep_id, ignore_errors=True)
    (store.sweeps / f"{sweep_id}.json").unlink()
    return sweep_id


def remove(store: Store, runs: Sequence[Folder]) -> None:
    """All of them, or none if a job is using one, or if a model that stays continues one."""
    leaving_ids = {run.id for run in runs}
    for run in set(store.runs()) - set(runs):
        if (parent := parent_of(run)) in leaving_ids:
            raise UserError(
                f"{run.id} is fine-tuned from {parent}, and could not be made again without it; "
                "name both to remove both. Nothing was removed"
            )
    with ExitStack() as held:
        for run in runs:
            try:
                held.enter_context(os_lock(store.lock_file(run.id), wait=False))
            except Timeout:
                raise UserError(f"a job is using {run.id}; nothing was removed") from None
        for run in runs:
            # Out of runs/ in one step, so that a kill never leaves half a model there.
            leaving = store.root / f".removing-{run.id}"
            shutil.rmtree(leaving, ignore_errors=True)
            shutil.rmtree(run.path.rename(leaving))
