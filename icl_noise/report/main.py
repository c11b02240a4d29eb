"""`icl-figures`: draw the sweeps in a store."""

import argparse
import re
import shlex
import sys
from collections.abc import Sequence

from icl_noise.errors import UserError
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord, load_sweeps
from icl_noise.values import digest

_LONGEST_SUFFIX = 120


def _suffix(label: str) -> str:
    """A group's label as part of a file name, with a hash if cutting it could make two alike."""
    plain = label.replace(", ", "-").replace("=", "_")
    safe = re.sub(r"[^\w.-]", "_", plain, flags=re.ASCII)[:_LONGEST_SUFFIX]
    return ("-" if safe else "") + safe + ("" if safe == plain else f"-{digest(label)}")


def _draw(sweep: SweepRecord, store: Store) -> int:
    """Returns the number of figures."""
    from icl_noise.report import plots, style
    from icl_noise.report.groups import groups_of

    folder = store.figures / sweep.id
    groups = groups_of(sweep.jobs, store)
    kinds = (plots.error_by_k, plots.error_by_sigma, plots.training_curves)
    with style.theme():
        for group in groups:
            for plot in kinds:
                style.save(plot(group, sweep.id), folder / f"{plot.__name__}{_suffix(group.label)}")
    count = len(groups) * len(kinds)
    print(f"{folder}: {count} figures, as PNG and PDF")
    return count


def _advice(sweep: SweepRecord, store: Store, missing: int) -> str:
    # Quoted for Hydra's grammar first, and then for the shell.
    root = str(store.root)
    if not re.fullmatch(r"[\w./-]+", root, flags=re.ASCII):
        root = "'" + root.replace("'", r"\'") + "'"
    command = shlex.join(["icl-train", *sweep.arguments, f"store={root}"])
    return f"{sweep.id} lacks {missing} results, and the figures that need them. Run: {command}"


def draw_store(store: Store, only: str | None = None) -> None:
    """Draw all that is finished. Missing results are an error only if nothing is."""
    every = load_sweeps(store)
    sweeps = [sweep for sweep in every if only in (None, sweep.id)]
    if not sweeps:
        names = ", ".join(sweep.id for sweep in every) or "none"
        raise UserError(f"no such sweep in {store.root}; it has: {names}")
    drawn = 0
    for sweep in sweeps:
        if missing := sweep.missing(store):
            print(_advice(sweep, store, len(missing)), file=sys.stderr)
        drawn += _draw(sweep, store)
    if not drawn:
        raise UserError("nothing is finished yet")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="icl-figures", description="Draw the sweeps in a store.")
    parser.add_argument("--store", default="outputs", metavar="DIR", help="default: outputs")
    parser.add_argument("--sweep", metavar="ID", help="draw this one only")
    args = parser.parse_args(argv)
    try:
        draw_store(Store.open(args.store), args.sweep)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
