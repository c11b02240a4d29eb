"""`icl-figures`: draw the sweeps in a store."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from icl_noise.errors import UserError
from icl_noise.package import __version__
from icl_noise.report.options import View
from icl_noise.store.layout import Store


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-figures", description="Draw the sweeps in a store.")
    parser.add_argument("--version", action="version", version=f"icl-noise {__version__}")
    parser.add_argument("--store", default="outputs", metavar="DIR", help="default: outputs")
    parser.add_argument("--sweep", metavar="ID", help="draw this one only; see `icl-runs sweeps`")
    group = parser.add_argument_group(
        "a figure and a table of your own, with --sweep",
        "KEYS are config keys such as noise,recipe.lr, or k or step. Nothing but seeds is pooled: "
        "any other key that differs takes a free axis, or gets figures of its own. "
        "--width alone applies to the usual figures.",
    )
    special: dict[str, dict[str, Any]] = {
        **{axis: {"metavar": "KEYS"} for axis in ("x", "hue", "col", "row")},
        "where": {"action": "append", "metavar": "KEY=A,B"},
        "without": {"action": "append", "metavar": "KEY=A,B"},
        "rename": {"action": "append", "metavar": "OLD=NEW"},
        "against": {"metavar": "KEY=VALUE"},
        "table": {"action": "store_true", "default": None},
    }
    for name, option in View.model_fields.items():
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, help=option.description, **special.get(name, {}))
    return parser


def _draw_view(store: Store, name: str | None, view: View) -> None:
    from icl_noise.report.sweeps import FigureWriter, write_custom_view
    from icl_noise.store.sweeps import find_sweep

    if not name:
        raise UserError("a figure of your own needs --sweep ID; `icl-runs sweeps` lists them")
    sweep = find_sweep(store, name)
    writer = FigureWriter(store.figures / sweep.id)
    write_custom_view(sweep, store, writer, view)
    print(*sorted(writer.files), sep="\n")


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    options = {k: v for k, v in vars(args).items() if k in View.model_fields and v is not None}
    try:
        store, view = Store.open(args.store), View.parse(options)
        if options.keys() - {"width"}:
            _draw_view(store, args.sweep, view)
        else:
            from icl_noise.paper.findings import PAPER_EXTRAS
            from icl_noise.report.whole_store import draw_store

            draw_store(store, args.sweep, view.width, PAPER_EXTRAS)
    except (UserError, OSError) as error:
        sys.exit("\n".join(f"error: {line}" for line in str(error).splitlines()))
