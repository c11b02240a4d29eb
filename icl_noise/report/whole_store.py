"""Drawing every sweep of a store. One that cannot be drawn does not stop the others."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product

from icl_noise.errors import UserError
from icl_noise.report.exhibits import Output
from icl_noise.report.grid import Grid, Source
from icl_noise.report.page import Paper, SweepPage, page
from icl_noise.report.paper.exhibits import WRITERS, with_verdicts
from icl_noise.report.paper.layouts import LAYOUTS
from icl_noise.report.sweeps import write_defaults
from icl_noise.store.experiments import AXES, why_not_one_figure
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord, load_sweeps, training_command

# A user's own scale ranks between smoke and laptop.
_RANKS = {"smoke": -1, "laptop": 1, "overnight": 2, "paper": 3}
_CLEARER = {suffix for layout in LAYOUTS.values() for suffix in layout.clearer}
_SUFFIXES = ("", "_excess", "_mixture", "_table", "_loss", *_CLEARER)
_BUILT_ON = {"overnight": "laptop"}
"""The second scale's results stand in for the experiments that the first lacks."""


def _scale_of(sweep: SweepRecord) -> str:
    return str(sweep.jobs[0].settings["scale"])


def _chosen(finished: Sequence[SweepRecord], scale: str | None) -> dict[str, SweepRecord]:
    """For each experiment the last one launched at one scale: the largest unless given."""
    scales = sorted(set(map(_scale_of, finished)), key=lambda name: (_RANKS.get(name, 0), name))
    if scale is not None and scale not in scales:
        raise UserError(
            f"no experiment is finished at scale {scale}; there are: {', '.join(scales) or 'none'}"
        )
    in_order = sorted(finished, key=lambda sweep: sweep.launched or "")
    scale, chosen = scale or "".join(scales[-1:]), dict[str, SweepRecord]()
    for one in (scale, _BUILT_ON.get(scale)):
        of_it = {str(s.exhibit): s for s in in_order if _scale_of(s) == one}
        chosen |= {name: sweep for name, sweep in of_it.items() if name not in chosen}
    return chosen


@dataclass
class _Drawer:
    store: Store
    width: float | None
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def alone(self, sweep: SweepRecord) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            why = str(error) if isinstance(error, UserError | OSError) else repr(error)
            remedy = f"`icl-runs remove --sweep {sweep.id}` forgets it and keeps its models"
            self.failures.append(f"{sweep.id} cannot be drawn: {why}. {remedy}")

    def output(self, sweep: SweepRecord | None) -> Output:
        return Output(self.store.figures / (sweep.id if sweep else ""), self.width)

    def paper(self, sweeps: Mapping[str, SweepRecord], output: Output) -> Paper | None:
        source, drawn = Source(self.store), {}
        grids = {name: Grid.of_an_experiment(sweep, source) for name, sweep in sweeps.items()}
        for name, grid in grids.items():
            with self.alone(sweeps[name]):
                drawn[name] = WRITERS[name](grid, output)
        found = with_verdicts({n: grids[n] for n in drawn}, drawn, output) if drawn else None
        # Left by another report, a file would pass for part of this one.
        for name, suffix in product([*WRITERS, "verdicts"], _SUFFIXES):
            for path in set(output.folder.glob(f"{name}{suffix}.*")) - output.files:
                path.unlink()
        if drawn:
            print(f"{output.folder}: {', '.join(n for n in WRITERS if n in drawn)}, verdicts")
        return found

    def page_of(self, sweep: SweepRecord, note: str = "") -> SweepPage:
        """Of a sweep that has a folder of its own."""
        output, command = self.output(sweep), training_command(sweep.arguments, self.store)
        if not sweep.exhibit:
            paper, shown = None, write_defaults(sweep, self.store, output)
            if figures := sum(path.suffix == ".png" for path in output.files):
                print(
                    f"{output.folder}: {figures} figures ({output.drawn} drawn now) and a summary"
                )
        else:
            paper = self.paper({sweep.exhibit: sweep}, output)
            shown = list(paper.exhibits[sweep.exhibit]) if paper else []
        own = SweepPage(sweep.id, sweep.name, command, shown, note)
        if shown:
            output.text("report.html", page(paper, [] if paper else [own]))
        return own


def draw_store(
    store: Store, only: str | None = None, scale: str | None = None, width: float | None = None
) -> None:
    """Draw all that is finished. Missing results are an error only if nothing is."""
    drawer, pages, experiments = _Drawer(store, width), list[SweepPage](), []
    for sweep in load_sweeps(store, [only] if only else []):
        with drawer.alone(sweep):
            note = ""
            if why := why_not_one_figure([job.settings for job in sweep.jobs]):
                raise UserError(why)
            if missing := len(sweep.missing(store)):
                note = f"{sweep.id} lacks {missing} results, and the figures that need them."
                print(f"{note} Run: {training_command(sweep.arguments, store)}", file=sys.stderr)
            if sweep.exhibit is None:
                pages.append(drawer.page_of(sweep, note))
            elif not missing:
                experiments.append(sweep)
    chosen = {} if only else _chosen(experiments, scale)
    for sweep in experiments:
        if sweep not in chosen.values():
            with drawer.alone(sweep):
                pages.append(drawer.page_of(sweep))
    output = drawer.output(None)
    paper = None if only else drawer.paper(chosen, output)
    if not (paper or any(one.exhibits for one in pages)):
        raise UserError("\n".join(drawer.failures) or "nothing is finished yet")
    if not only:
        output.text("report.html", page(paper, pages))
        print(output.folder / "report.html")
    if paper and (absent := ",".join(name for name in AXES if name not in chosen)):
        command = training_command([f"experiment={absent}", f"scale={paper.scales[0]}"], store)
        print(f"The report lacks {absent}. Run: {command}", file=sys.stderr)
    if drawer.failures:
        raise UserError("\n".join(drawer.failures))
