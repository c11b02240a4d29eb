"""`icl-figures`: draw the sweeps in a store."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from icl_noise.errors import UserError
from icl_noise.package import __version__
from icl_noise.report.options import AXES, View
from icl_noise.store.layout import Store

_FILTERS = ("where", "without")


def _key_and_values(word: str) -> tuple[str, list[str]]:
    key, equals, values = word.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{word!r} should be KEY=VALUE")
    return key.strip(), [value.strip() for value in values.strip("[]").split(",")]


def _key_and_value(word: str) -> dict[str, str]:
    key, values = _key_and_values(word)
    return {key: ",".join(values)}


def _inches(word: str) -> float:
    if not 2 <= (inches := float(word)) <= 40:
        raise argparse.ArgumentTypeError("should be from 2 to 40 inches")
    return inches


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-figures", description="Draw the sweeps in a store.")
    parser.add_argument("--version", action="version", version=f"icl-noise {__version__}")
    parser.add_argument("--store", default="outputs", metavar="DIR", help="default: outputs")
    parser.add_argument("--width", type=_inches, metavar="INCHES", help="of each figure")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--sweep", metavar="ID", help="draw this one only; see `icl-runs sweeps`")
    which.add_argument("--scale", help="of the report; default: each experiment's largest")
    own = parser.add_argument_group(
        "a figure and a table of your own, with --sweep",
        "KEYS are config keys such as noise,recipe.lr, or k or step. Nothing but seeds is pooled: "
        "any other key that differs takes a free axis, or gets figures of its own.",
    )
    filters = {"type": _key_and_values, "action": "append", "metavar": "KEY=A,B"}
    special: dict[str, dict[str, Any]] = {
        **{axis: {"metavar": "KEYS"} for axis in AXES},
        **dict.fromkeys(_FILTERS, filters),
        "against": {"type": _key_and_value, "metavar": "KEY=VALUE"},
        "table": {"action": "store_true", "default": None},
    }
    for name, option in View.model_fields.items():
        flag = f"--{name.replace('_', '-')}"
        own.add_argument(flag, help=option.description, **special.get(name, {}))
    return parser


def _draw_a_view(store: Store, args: argparse.Namespace, options: dict[str, Any]) -> None:
    from icl_noise.report.sweeps import Output, write_view
    from icl_noise.store.sweeps import find_sweep

    if not args.sweep:
        raise UserError("a figure of your own needs --sweep ID; `icl-runs sweeps` lists them")
    for name in options.keys() & _FILTERS:
        if len(filters := dict(options[name])) < len(options[name]):
            raise UserError(f"--{name}: give each key once, with commas between its values")
        options[name] = filters
    view, sweep = View.of(options), find_sweep(store, args.sweep)
    write_view(sweep, store, output := Output(store.figures / sweep.id, args.width), view)
    print(*sorted(output.files), sep="\n")


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    options = {k: v for k, v in vars(args).items() if k in View.model_fields and v is not None}
    try:
        store = Store.open(args.store)
        if options:
            _draw_a_view(store, args, options)
        else:
            from icl_noise.paper.answers import ADDITIONS
            from icl_noise.report.whole_store import draw_store

            draw_store(store, args.sweep, args.scale, args.width, ADDITIONS)
    except (UserError, OSError) as error:
        sys.exit("\n".join(f"error: {line}" for line in str(error).splitlines()))
