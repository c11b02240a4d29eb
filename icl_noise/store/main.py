"""`icl-runs`: look after a store."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps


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
    parser = argparse.ArgumentParser("icl-runs", description=__doc__, parents=[shared])
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    summary = "write a compact store, without weights or per-prompt errors, that draws everything"
    export = commands.add_parser("export", parents=[shared], help=summary, description=summary)
    export.add_argument("to", metavar="DIR", help="a new folder, or an export to add to")
    export.add_argument(
        "--sweep",
        metavar="ID",
        action="append",
        default=[],
        help="only this sweep or experiment; may be repeated",
    )
    export.set_defaults(run=_export)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        args.run(Store.open(getattr(args, "store", "outputs")), args)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
