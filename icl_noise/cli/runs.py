"""`icl-runs`: list, show, remove, import, merge and export what a store holds."""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from textwrap import TextWrapper
from typing import Any

import pandas as pd
import yaml
from filelock import Timeout

from icl_noise.errors import UserError
from icl_noise.package import __version__
from icl_noise.specs import labels
from icl_noise.specs.estimators import is_estimator
from icl_noise.specs.language_models import is_language_model
from icl_noise.specs.settings import ESTIMATOR_CLASS, find_differing_keys, format_setting
from icl_noise.specs.subjects import find_spec_class, remove_defence
from icl_noise.store.export import edit_store, export_sweeps
from icl_noise.store.files import hold_lock, read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.merge import merge_stores
from icl_noise.store.sweeps import find_sweep, format_training_command, load_sweeps
from icl_noise.store.trunks import remove_unused_trunks

STATES = ("done", "running", "interrupted", "failed")
_HEADINGS = {
    **{"task": "task", "task.dim": "dim", "model": "model", "noise": "train_noise"},
    **{"sigma_train": "sigma_train", "seed": "seed", "train.steps": "steps", "scale": "scale"},
}
"""The settings that are listed even if all models share them, and their headings."""
_NAMES = ("task", "model", "inputs", "noise", "recipe", "curriculum", "defence", "at_step")
_WIDTH = 120


def _lock_model(run: Folder) -> AbstractContextManager[None]:
    """Lock a model, or raise `Timeout` if a job is using it."""
    return hold_lock(run.store.lock_file(run.id), wait=False)


def _find_state(run: Folder) -> str:
    if run.done.exists():
        return "done"
    try:
        with _lock_model(run) if run.store.lock_file(run.id).exists() else nullcontext():
            return "failed" if run.failed.exists() else "interrupted"
    except Timeout:
        return "running"


def _count_megabytes(folder: Path) -> float:
    size = 0
    for path in folder.rglob("*.*"):
        with suppress(FileNotFoundError):  # a running job renames its files
            size += path.stat().st_size
    return size / 1e6


def _format_clean_error(run: Folder) -> str:
    """Format the error at the last k of the longest, then largest, test without noise or shift."""
    cells = [read_json(path) for path in run.cells.glob("[!.]*-clean-*.json")]
    spec = run.read_spec()["spec"]
    cells = [c for c in cells if all(c["spec"].get(k) == spec.get(k) for k in ("task", "inputs"))]
    best = max(cells, key=lambda c: (c["spec"]["points"], c["spec"]["prompts"]), default=None)
    return f"{best['by_k']['error'][-1]:.4f}" if best else ""


def _read_settings(run: Folder) -> dict[str, Any]:
    """Read a model's settings, names first, since a name hides the details that follow from it."""
    settings = labels.label_subject(run.read_spec(), run.id)
    if ESTIMATOR_CLASS in settings:
        keys = ("model", "model.ks", "defence", "defence_options")
        return {key: settings.get(key) or None for key in keys}
    if "task.dim" not in settings:  # a language model
        settings["model.revision"] = settings["model.revision"][:12]
        return {key: settings[key] for key in settings if key.split(".")[0] in ("model", "defence")}
    if settings["step"] < settings["train.steps"]:
        settings["at_step"] = settings["step"]
    values = [key for key in settings if key in _HEADINGS or "." in key]
    return {key: settings[key] for key in (*_NAMES, *values) if key in settings}


def _format_value(value: Any) -> str:
    """Format a value, in quotes if it is empty or has spaces or line breaks."""
    word = format_setting(value)
    return word if word.split() == [word] else repr(word)


def _format_rows(table: pd.DataFrame) -> list[str]:
    return table.fillna("").rename(columns=_HEADINGS).to_string(index=False).splitlines()


def _format_with_details(table: pd.DataFrame, details: list[str]) -> list[str]:
    """Format the table, and put under each row the `details` in which it is unlike most models."""
    usual = {key: Counter(table[key].fillna("null")).most_common(1)[0][0] for key in details}
    heading, *rows = _format_rows(table.drop(columns=details))
    lines, wrapper = [heading], TextWrapper(_WIDTH, "    ", "    ", break_on_hyphens=False)
    for line, (_, row) in zip(rows, table.iterrows(), strict=True):
        values = row[details].fillna("null") if pd.notna(row["task"]) else row[details].dropna()
        unusual = (f"{key}={value}" for key, value in values.items() if value != usual[str(key)])
        lines += [line, *wrapper.wrap(" ".join(unusual))]
    others = " ".join(f"{key}={value}" for key, value in usual.items() if value != "null")
    wrapper.initial_indent = ""
    return lines + wrapper.wrap(others and f"Unless a model says otherwise: {others}")


def _list_models(store: Store, args: argparse.Namespace) -> str:
    """List the models with every setting that differs: in columns if they fit, or else below."""
    if not (runs := [run for run in store.runs() if args.state in (None, _find_state(run))]):
        return f"{store.root} has no such models"
    rows, settings, notes = [], [], []
    for run in runs:
        row: dict[str, Any] = {"id": run.id.rsplit("-", 1)[-1], "state": _find_state(run)}
        try:
            settings.append(_read_settings(run))
            row |= {key: _format_value(v) for key, v in settings[-1].items() if v is not None}
            row["clean_error"] = _format_clean_error(run)
            if row["state"] == "failed":
                notes.append(f"{row['id']}: {read_json(run.failed)['error']}")
        except UserError as damage:
            notes.append(f"{row['id']}: {damage}")
        rows.append(row | {"MB": _count_megabytes(run.path)})
    details = [key for key in find_differing_keys(settings) if key not in _HEADINGS]
    keys = ["id", "state", *_HEADINGS, *details, "clean_error", "MB"]
    table = pd.DataFrame(rows, columns=keys, dtype=object)
    total = f"{len(table)} models, {table.MB.sum():,.1f} MB"
    table["MB"] = table.MB.map("{:.1f}".format)
    if len((lines := _format_rows(table))[0]) > _WIDTH:
        lines = _format_with_details(table, details)
    return "\n".join([*lines, total, *notes])


def _read_parent_id(run: Folder) -> str | None:
    with suppress(UserError):
        return run.read_spec()["spec"].get("init_from")  # type: ignore[no-any-return]
    return None


def _list_sweeps(store: Store, args: argparse.Namespace) -> str:
    lines = [
        f"{sweep.name}: {len(sweep.jobs)} jobs, {len(sweep.missing(store))} results missing\n"
        f"    {format_training_command(sweep.arguments, store)}"
        for sweep in load_sweeps(store)
    ]
    return "\n".join(lines) or f"{store.root} has no sweeps"


def _remove_sweep(store: Store, name: str) -> str:
    """Remove a sweep's record and figures. Its models stay, since other sweeps may share them."""
    on_disk = [path.stem for path in store.sweeps.glob("*.json")]
    # A record that cannot be read is still found by its id.
    sweep_id = name if name in on_disk else find_sweep(store, name).id
    shutil.rmtree(store.figures / sweep_id, ignore_errors=True)
    with edit_store(store) as editable:
        (editable.sweeps / f"{sweep_id}.json").unlink()
    return f"removed the sweep {sweep_id}; its models stay"


def _remove_chosen(store: Store, args: argparse.Namespace) -> str:
    if args.sweep is not None:
        return _remove_sweep(store, args.sweep)
    with edit_store(store) as editable:
        return _remove_models(editable, args)


def _remove_models(store: Store, args: argparse.Namespace) -> str:
    """Remove all the chosen models, or none if one is in use or has a child that stays."""
    in_state = [run for run in store.runs() if _find_state(run) == args.state]
    runs = {run.id: run for run in (*map(store.find, args.ids), *in_state)}
    for run in store.runs():
        if run.id not in runs and (parent := _read_parent_id(run)) in runs:
            raise UserError(
                f"{run.id} is fine-tuned from {parent}, and could not be made again without it; "
                "name both to remove both. Nothing was removed"
            )
    with ExitStack() as held:
        for run in runs.values():
            try:
                held.enter_context(_lock_model(run))
            except Timeout:
                raise UserError(f"a job is using {run.id}; nothing was removed") from None
        for run in runs.values():
            # Out of runs/ in one step, so that a kill never leaves half a model there.
            leaving = store.root / f".removing-{run.id}"
            shutil.rmtree(leaving, ignore_errors=True)
            shutil.rmtree(run.path.rename(leaving))
    lines = [f"removed {run_id}" for run_id in runs] or [f"no model is {args.state}"]
    lines += [f"removed the unused trunk {name}" for name in remove_unused_trunks(store)]
    return "\n".join(lines)


def _show_model(store: Store, args: argparse.Namespace) -> str:
    from icl_noise.config import remake
    from icl_noise.config.overrides import format_value

    run = store.find(args.id)
    spec = run.read_spec()["spec"]
    marks = {"provenance": run.done, "failure": run.failed}
    sweeps = [s for s in load_sweeps(store) if any(run in j.list_subjects(store) for j in s.jobs)]
    facts = {
        "id": run.id,
        "state": _find_state(run),
        "size": f"{_count_megabytes(run.path):.1f} MB",
        "cells": len(run.list_cell_ids()),
        "sweeps": [sweep.name for sweep in sweeps],
        "fine-tuned into": [child.id for child in store.runs() if _read_parent_id(child) == run.id],
        "spec": spec,
        **{name: read_json(path) for name, path in marks.items() if path.exists()},
    }
    model = remove_defence(spec)
    if is_language_model(model):
        overrides = remake.list_language_model_overrides(model, read_json(run.done)["source"])
    elif is_estimator(model):
        overrides = remake.list_estimator_overrides(model)
    elif find_spec_class(model).origin:
        overrides = [f"imported={spec.get('wraps', run.id)}"]
    else:
        overrides = remake.list_network_overrides(model)
    if "defence" in spec:
        overrides.append(f"defence={format_value(spec['defence'])}")
    shown = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)
    return f"{shown}command: {format_training_command(overrides, store)}"


def _import_model(store: Store, args: argparse.Namespace) -> str:
    from icl_noise.cli.importing import import_model

    spec = import_model(Path(args.folder).expanduser(), store.root, args.step)
    return (
        f"imported {spec.id}: step {spec.steps:,}, trained on {spec.live_dims} of {spec.task.dim} "
        f"dimensions and {spec.points} points\n"
        f"Next: {format_training_command([f'imported={spec.id}', 'eval=robust'], store)}"
    )


def _merge_store(store: Store, args: argparse.Namespace) -> str:
    other = Store.open(args.other)
    if store.root.resolve() == other.root.resolve():
        raise UserError(f"{other.root} is the store itself: name another one")
    with edit_store(Store.create(store.root, store.is_export)) as editable:
        added, *left_out = merge_stores(editable, other)
    return "\n".join([f"{added} to {store.root}", *left_out])


def _write_export(store: Store, args: argparse.Namespace) -> str:
    finished = []
    for sweep in load_sweeps(store, args.sweep):
        if missing := sweep.missing(store):
            print(f"left out: {sweep.id} lacks {len(missing)} results", file=sys.stderr)
        else:
            finished.append(sweep)
    if not finished:
        raise UserError("nothing is finished yet")
    path = Path(args.to).expanduser()
    notes = export_sweeps(store, finished, path, args.weights, args.pack, args.round)
    names = ", ".join(sweep.id for sweep in finished)
    return "\n".join([*notes, f"{path}: {_count_megabytes(path):.1f} MB, with {names}"])


def _parser() -> argparse.ArgumentParser:
    # --store is taken before the command or after it.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--store", metavar="DIR", help="default: outputs")
    parser = argparse.ArgumentParser(
        "icl-runs", description="Look after a store.", parents=[shared]
    )
    parser.add_argument("--version", action="version", version=f"icl-noise {__version__}")
    parser.set_defaults(run=_list_models, state=None)
    commands = parser.add_subparsers(metavar="COMMAND")

    def add_command(name: str, run: Callable[..., str], summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    listing = add_command("list", _list_models, "list the models; the default")
    listing.add_argument("--state", choices=STATES)
    show = add_command("show", _show_model, "show a model, its provenance and its command")
    show.add_argument("id", metavar="ID", help="as listed, or its first characters")
    remove = add_command("remove", _remove_chosen, "delete models, their results and unused trunks")
    chosen = remove.add_mutually_exclusive_group(required=True)
    chosen.add_argument("ids", metavar="ID", nargs="*", default=[])
    chosen.add_argument("--state", choices=("interrupted", "failed"), help="all in this state")
    chosen.add_argument("--sweep", metavar="ID", help="a sweep's record and figures, but no model")
    add_command("sweeps", _list_sweeps, "list the sweeps and their commands")
    merging = add_command("merge", _merge_store, "add the results of another store or export")
    merging.add_argument("other", metavar="OTHER", help="a folder, which is left as it is")
    importing = add_command("import", _import_model, "add a model that Garg et al.'s code trained")
    importing.add_argument("folder", metavar="DIR", help="with config.yaml and a checkpoint")
    importing.add_argument("--step", type=int, help="default: state.pt, or the last model_STEP.pt")
    exporting = add_command("export", _write_export, "write a compact store to share")
    exporting.add_argument("to", metavar="DIR", help="a new folder, or an export to add to")
    only = "only this sweep or experiment; may be repeated"
    exporting.add_argument("--sweep", metavar="ID", action="append", default=[], help=only)
    exporting.add_argument("--weights", action="store_true", help="add models, with their parents")
    exporting.add_argument("--pack", action="store_true", help="one compressed file for each sweep")
    rounding = "pack to under half the size, by rounding errors and intervals to six digits"
    exporting.add_argument("--round", action="store_true", help=rounding)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        root = Path(getattr(args, "store", "outputs")).expanduser()
        may_be_new = args.run in (_import_model, _merge_store)
        print(args.run(Store(root) if may_be_new else Store.open(root), args))
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
