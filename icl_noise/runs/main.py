"""`icl-runs`: look after a store."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from icl_noise.errors import UserError
from icl_noise.runs import inventory
from icl_noise.specs.language_models import is_language_model
from icl_noise.specs.subjects import kind_of
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps, training_command

_Action = Callable[[Store, argparse.Namespace], None]


def _list(store: Store, args: argparse.Namespace) -> None:
    runs = [run for run in store.runs() if args.state in (None, inventory.state(store, run))]
    print(inventory.listing(store, runs))


def _show(store: Store, args: argparse.Namespace) -> None:
    from icl_noise.sweep.command.remake import overrides_for, overrides_for_a_language_model

    run = store.find(args.id)
    spec = run.read_spec()["spec"]
    marks = {"provenance": run.done, "failure": run.failed}
    facts = {
        "id": run.id,
        "state": inventory.state(store, run),
        "size": f"{inventory.megabytes(run):.1f} MB",
        "cells": len(run.cell_ids()),
        "sweeps": [
            s.name for s in load_sweeps(store) if any(run in j.subjects(store) for j in s.jobs)
        ],
        "fine-tuned into": [one.id for one in store.runs() if inventory.parent_of(one) == run.id],
        "spec": spec,
        **{name: read_json(path) for name, path in marks.items() if path.exists()},
    }
    print(yaml.safe_dump(facts, sort_keys=False, allow_unicode=True), end="")
    if is_language_model(spec):
        overrides = overrides_for_a_language_model(spec, read_json(run.done)["source"])
    else:
        overrides = [f"imported={run.id}"] if kind_of(spec).origin else overrides_for(spec)
    print(f"command: {training_command(overrides, store)}")


def _import(store: Store, args: argparse.Namespace) -> None:
    from icl_noise.runs.importing import import_model

    spec = import_model(Path(args.folder).expanduser(), store.root, args.step)
    print(
        f"imported {spec.id}: step {spec.steps:,}, trained on {spec.live_dims} of {spec.task.dim} "
        f"dimensions and {spec.points} points"
    )
    print(f"Next: {training_command([f'imported={spec.id}', 'eval=robust'], store)}")


def _remove(store: Store, args: argparse.Namespace) -> None:
    if bool(args.ids) + bool(args.state) + bool(args.sweep) != 1:
        raise UserError("name the models to remove, or else give --state or --sweep")
    if args.sweep:
        print(f"removed the sweep {inventory.remove_sweep(store, args.sweep)}; its models stay")
        return
    runs = [store.find(name) for name in args.ids]
    runs += [
        run for run in store.runs() if args.state and inventory.state(store, run) == args.state
    ]
    inventory.remove(store, runs := list(dict.fromkeys(runs)))
    print("\n".join(f"removed {run.id}" for run in runs) or f"no model is {args.state}")


def _sweeps(store: Store, args: argparse.Namespace) -> None:
    print(inventory.sweep_listing(store))


def _merge(store: Store, args: argparse.Namespace) -> None:
    from icl_noise.store.merge import merge

    print(*merge(store.root, Store.open(args.other)), sep="\n")


def _export(store: Store, args: argparse.Namespace) -> None:
    from icl_noise.store.export import export

    finished = []
    for sweep in load_sweeps(store, args.sweep):
        if missing := sweep.missing(store):
            print(f"left out: {sweep.id} lacks {len(missing)} results", file=sys.stderr)
        else:
            finished.append(sweep)
    if not finished:
        raise UserError("nothing is finished yet")
    target = export(store, finished, Path(args.to).expanduser())
    size = sum(path.stat().st_size for path in target.root.rglob("*") if path.is_file())
    print(f"{target.root}: {size / 1e6:.1f} MB, with {', '.join(sweep.id for sweep in finished)}")


def _parser() -> argparse.ArgumentParser:
    # --store is taken before the command or after it.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--store", metavar="DIR", help="default: outputs")
    parser = argparse.ArgumentParser(
        "icl-runs", description="Look after a store.", parents=[shared]
    )
    parser.set_defaults(run=_list, state=None)
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(name: str, run: _Action, summary: str) -> argparse.ArgumentParser:
        one = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        one.set_defaults(run=run)
        return one

    listing = command("list", _list, "list the models; the default")
    listing.add_argument("--state", choices=inventory.STATES)
    show = command("show", _show, "show a model, its provenance and the command that makes it")
    show.add_argument("id", metavar="ID", help="as listed, or its first characters")
    remove = command("remove", _remove, "delete models and their results")
    remove.add_argument("ids", metavar="ID", nargs="*")
    remove.add_argument("--state", choices=("interrupted", "failed"), help="all in this state")
    remove.add_argument(
        "--sweep", metavar="ID", help="a sweep's record and figures, not its models"
    )
    command("sweeps", _sweeps, "list the sweeps and their commands")
    merge = command("merge", _merge, "add the results of another store or export")
    merge.add_argument("other", metavar="OTHER", help="a folder, which is left as it is")
    bring = command("import", _import, "add a model that Garg et al.'s code trained")
    bring.add_argument("folder", metavar="DIR", help="with config.yaml and a checkpoint")
    bring.add_argument("--step", type=int, help="default: state.pt, or the last model_STEP.pt")
    export = command("export", _export, "write a compact store that still draws everything")
    export.add_argument("to", metavar="DIR", help="a new folder, or an export to add to")
    export.add_argument(
        "--sweep",
        metavar="ID",
        action="append",
        default=[],
        help="only this sweep or experiment; may be repeated",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        root = Path(getattr(args, "store", "outputs")).expanduser()
        args.run(Store(root) if args.run in (_import, _merge) else Store.open(root), args)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
