"""`icl-figures`: draw the sweeps in a store."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from icl_noise.errors import UserError
from icl_noise.store.layout import Store

_VIEW = ("x", "hue", "col", "row", "measure", "k", "against")


def _key_and_values(word: str) -> tuple[str, list[str]]:
    key, equals, values = word.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{word!r} should be KEY=VALUE")
    return key.strip(), [value.strip() for value in values.strip("[]").split(",")]


def _key_and_value(word: str) -> tuple[str, str]:
    key, values = _key_and_values(word)
    return key, ",".join(values)


def _inches(word: str) -> float:
    if not 2 <= (inches := float(word)) <= 40:
        raise argparse.ArgumentTypeError("should be from 2 to 40 inches")
    return inches


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl-figures", description="Draw the sweeps in a store.")
    parser.add_argument("--store", default="outputs", metavar="DIR", help="default: outputs")
    parser.add_argument("--width", type=_inches, metavar="INCHES", help="of each figure")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--sweep", metavar="ID", help="draw this one only; see `icl-runs sweeps`")
    which.add_argument("--scale", help="of the report; default: the largest in the store")
    own = parser.add_argument_group(
        "a figure and a table of your own, with --sweep",
        "A KEY is a config key such as recipe.lr, or k. Nothing but seeds is pooled: any other "
        "key that differs takes a free axis, or gets figures of its own.",
    )
    own.add_argument("--x", metavar="KEY", help="default: k")
    for axis, what in (("hue", "a colour"), ("col", "a column of panels"), ("row", "a row")):
        own.add_argument(f"--{axis}", metavar="KEY", help=f"{what} for each value")
    own.add_argument(
        "--where",
        type=_key_and_values,
        action="append",
        metavar="KEY=A,B",
        help="only these values; may be repeated, and KEY may be predictor",
    )
    own.add_argument(
        "--measure", help="error (the default), median, excess, or the task's own, such as accuracy"
    )
    own.add_argument("--k", type=int, help="the number of demonstrations; default: the last")
    own.add_argument(
        "--against",
        type=_key_and_value,
        metavar="KEY=VALUE",
        help="draw paired ratios to this reference, such as sigma_train=0 or predictor=ridge",
    )
    return parser


def _draw_a_view(store: Store, args: argparse.Namespace, options: dict[str, Any]) -> None:
    from icl_noise.report.exhibits import Output
    from icl_noise.report.sweeps import write_view
    from icl_noise.report.views import View
    from icl_noise.store.sweeps import find_sweep

    if not args.sweep:
        raise UserError("a figure of your own needs --sweep ID; `icl-runs sweeps` lists them")
    if len(where := dict(args.where or [])) < len(args.where or []):
        raise UserError("--where: give each key once, with commas between its values")
    sweep = find_sweep(store, args.sweep)
    output = Output(store.figures / sweep.id, args.width)
    write_view(sweep, store, output, View(**options), where)
    print(*sorted(output.files), sep="\n")


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    options = {name: getattr(args, name) for name in _VIEW if getattr(args, name) is not None}
    try:
        store = Store.open(args.store)
        if options or args.where:
            _draw_a_view(store, args, options)
        else:
            from icl_noise.report.whole_store import draw_store

            draw_store(store, args.sweep, args.scale, args.width)
    except (UserError, OSError) as error:
        sys.exit("\n".join(f"error: {line}" for line in str(error).splitlines()))
