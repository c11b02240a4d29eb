"""`icl-figures`: draw the sweeps in a store."""

import argparse
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.report.paper.choice import choose, scale_of
from icl_noise.store.experiments import AXES, STUDIES
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord, load_sweeps, training_command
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
    wanted = [(one, plot) for one in groups_of(sweep.jobs, store) for plot in plots.plots_of(one)]
    with style.theme():
        for group, plot in wanted:
            style.save(plot(group, sweep.id), folder / f"{plot.__name__}{_suffix(group.label)}")
    print(f"{folder}: {len(wanted)} figures, as PNG and PDF")
    return len(wanted)


def _report(sweeps: Mapping[str, SweepRecord], store: Store, folder: Path) -> None:
    from icl_noise.report.grid import Grid, Source
    from icl_noise.report.paper.files import write_report

    source = Source(store)
    write_report({name: Grid.of(s.id, s.jobs, source) for name, s in sweeps.items()}, folder)
    names = ", ".join(name for name in AXES | STUDIES if name in sweeps)
    print(f"{folder}: {names}, verdicts, report.html")


def _draw_experiments(
    finished: Sequence[SweepRecord], store: Store, scale: str | None, together: bool
) -> None:
    """Those that are not in the store's own report get one each, in their sweep's folder."""
    chosen = choose(finished, scale) if together else {}
    for sweep in finished:
        if sweep not in chosen.values():
            _report({str(sweep.exhibit): sweep}, store, store.figures / sweep.id)
    if chosen:
        _report(chosen, store, store.figures)
        if absent := ",".join(name for name in AXES if name not in chosen):
            scale = scale_of(next(iter(chosen.values())))
            command = training_command([f"experiment={absent}", f"scale={scale}"], store)
            print(f"The report lacks {absent}. Run: {command}", file=sys.stderr)


def draw_store(store: Store, only: str | None = None, scale: str | None = None) -> None:
    """Draw all that is finished. Missing results are an error only if nothing is."""
    drawn, experiments = 0, []
    for sweep in load_sweeps(store, [only] if only else []):
        if missing := len(sweep.missing(store)):
            print(
                f"{sweep.id} lacks {missing} results, and the figures that need them. "
                f"Run: {training_command(sweep.arguments, store)}",
                file=sys.stderr,
            )
        if sweep.exhibit is None:
            drawn += _draw(sweep, store)
        elif not missing:
            experiments.append(sweep)
    _draw_experiments(experiments, store, scale, together=only is None)
    if not drawn and not experiments:
        raise UserError("nothing is finished yet")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="icl-figures", description="Draw the sweeps in a store.")
    parser.add_argument("--store", default="outputs", metavar="DIR", help="default: outputs")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--sweep", metavar="ID", help="draw this one only")
    which.add_argument("--scale", help="of the report; default: the largest in the store")
    args = parser.parse_args(argv)
    try:
        draw_store(Store.open(args.store), args.sweep, args.scale)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
