"""The one page: every sweep of a store. One that cannot be drawn does not stop the others."""

import base64
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from icl_noise.errors import UserError
from icl_noise.report import tables
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.labels import one_line
from icl_noise.report.options import View, find_figure_problems
from icl_noise.report.sweeps import Exhibit, Output, write_defaults
from icl_noise.specs.measurements import PROBED_ALONG
from icl_noise.store.files import write_text
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord, load_sweeps, training_command

# A user's own scale ranks between smoke and laptop.
_RANKS = {"smoke": -1, "laptop": 1, "overnight": 2, "paper": 3}
_LAST_FILES = ".last_report"


class Section(NamedTuple):
    id: str
    heading: str
    exhibits: Sequence[Exhibit]
    command: str = ""
    folded: Sequence[Exhibit] = ()
    """Tables that a reader opens by their captions."""


class Additions(NamedTuple):
    """What only Python can add to the report."""

    writers: Mapping[str, Callable[[Grid, Output, str], list[Exhibit]]] = {}
    """By experiment. The last argument is its title."""
    opening: Callable[[Mapping[str, Grid], Output], list[Section]] = lambda grids, output: []
    """From the report's experiments, its first sections. One stands before the contents."""


def page(opening: Sequence[Section], sections: Sequence[Section]) -> str:
    loader = PackageLoader("icl_noise.report", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters |= {"base64": lambda data: base64.b64encode(data).decode()}
    pages.filters |= {"as_html": tables.as_html, "one_line": one_line}
    pages.tests["table"] = lambda body: isinstance(body, pd.DataFrame)
    template = pages.get_template("page.html.jinja")
    return template.render(first=opening[:1], sections=[*opening[1:], *sections])


def _scale_of(sweep: SweepRecord) -> str:
    return str(sweep.jobs[0].settings["scale"])


def _chosen(finished: Sequence[SweepRecord], scale: str | None) -> list[SweepRecord]:
    """For each experiment the sweep at the largest scale, and of those the last one launched."""
    scales = sorted(set(map(_scale_of, finished)), key=lambda name: (_RANKS.get(name, 0), name))
    if scale is not None and scale not in scales:
        there_are = ", ".join(scales) or "none"
        raise UserError(f"no experiment is finished at scale {scale}; there are: {there_are}")
    # A smoke run never stands among real ones.
    allowed = [scale] if scale else [name for name in scales if name != "smoke"] or scales
    ranked = [sweep for sweep in finished if _scale_of(sweep) in allowed]
    ranked.sort(key=lambda sweep: (scales.index(_scale_of(sweep)), sweep.launched or ""))
    chosen: list[SweepRecord] = []
    for sweep in {sweep.experiment: sweep for sweep in ranked}.values():
        if not any(sweep.figures.keys() & other.figures.keys() for other in chosen):
            chosen.append(sweep)
    return chosen


@dataclass
class _Drawer:
    store: Store
    width: float | None
    additions: Additions
    failures: list[str] = field(default_factory=list)
    grids: dict[str, Grid] = field(default_factory=dict)
    """Those of the experiments that were drawn, by the sweep's id."""

    @contextmanager
    def alone(self, sweep: SweepRecord) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            why = str(error) if isinstance(error, UserError | OSError) else repr(error)
            remedy = f"`icl-runs remove --sweep {sweep.id}` forgets it and keeps its models"
            self.failures.append(f"{sweep.id} cannot be drawn: {why}. {remedy}")

    def has_own_figures(self, sweep: SweepRecord) -> bool:
        return bool(sweep.figures) or sweep.experiment in self.additions.writers

    def _own_figures(self, sweep: SweepRecord, output: Output) -> list[Exhibit]:
        grid, title = Grid.of(sweep.name, sweep.jobs, self.store), sweep.title or ""
        # A record may come from someone else's store, and its stems become paths.
        if problems := find_figure_problems(
            sweep.figures, [j.settings for j in grid.jobs], PROBED_ALONG
        ):
            raise UserError(problems[0])
        writers = {
            stem: partial(output.view, stem, grid, View.of(options), title)
            for stem, options in sweep.figures.items()
        }
        if (name := sweep.experiment or "") in self.additions.writers:
            writers[name] = partial(self.additions.writers[name], grid, output, title)
        shown = []
        for stem, write in writers.items():
            try:
                shown += write()
            except Absent as absent:  # an override took away what this figure needs
                shown.append(Exhibit(None, f"{stem} is not drawn: {absent}."))
                print(f"{sweep.id}: {shown[-1].caption}", file=sys.stderr)
        self.grids[sweep.id] = grid.at_the_end()
        return shown

    def section(self, sweep: SweepRecord, shared: Output | None) -> Section:
        """Without a `shared` output, the sweep gets a folder and a page of its own."""
        own, shown = Output(self.store.figures / sweep.id, self.width), []
        command = training_command(sweep.arguments, self.store)
        if missing := len(sweep.missing(self.store)):
            shown = [
                Exhibit(None, f"{sweep.id} lacks {missing} results, and figures that need them.")
            ]
            print(f"{shown[0].caption} Run: {command}", file=sys.stderr)
        elif self.has_own_figures(sweep):
            shown = self._own_figures(sweep, shared or own)
        waits = missing and self.has_own_figures(sweep)
        if not waits and all(exhibit.body is None for exhibit in shown):
            shown += write_defaults(sweep, self.store, own)
        heading = sweep.title if shared and sweep.title else f"Sweep {sweep.name}"
        section = Section(sweep.id, heading, shown, command)
        if own.files:
            own.text("report.html", page([], [section]))
            figures = sum(path.suffix == ".png" for path in own.files)
            print(f"{own.folder}: {figures} figures ({own.drawn} drawn now), and report.html")
        return section


def _remove_stale_files(output: Output) -> None:
    """Left by an earlier report, a file would pass for part of this one."""
    listed = output.folder / _LAST_FILES
    earlier = set(listed.read_text("utf-8").split()) if listed.exists() else set()
    for path in set(output.folder.glob("*.*")) - output.files:
        if path.name in earlier:
            path.unlink()
    write_text(listed, "\n".join(sorted(path.name for path in output.files)))


def draw_store(
    store: Store,
    only: str | None = None,
    scale: str | None = None,
    width: float | None = None,
    additions: Additions = Additions(),  # noqa: B008 (it is immutable)
) -> None:
    """Draw all that is finished. Missing results are an error only if nothing is."""
    drawer, output = _Drawer(store, width, additions), Output(store.figures, width)
    sweeps, finished, sections = load_sweeps(store, [only] if only else []), [], []
    for sweep in sweeps:
        if not only and drawer.has_own_figures(sweep) and not sweep.missing(store):
            finished.append(sweep)
    chosen = _chosen(finished, scale)
    chosen.sort(key=lambda s: (not (s.title or "").startswith(("Figure", "Table")), s.title or ""))
    for sweep in [*chosen, *(sweep for sweep in sweeps if sweep not in chosen)]:
        with drawer.alone(sweep):
            sections.append(drawer.section(sweep, output if sweep in chosen else None))
    if all(exhibit.body is None for section in sections for exhibit in section.exhibits):
        raise UserError("\n".join(drawer.failures) or "nothing is finished yet")
    if not only:
        grids = {str(s.experiment): drawer.grids[s.id] for s in chosen if s.id in drawer.grids}
        output.text("report.html", page(additions.opening(grids, output), sections))
        _remove_stale_files(output)
        if grids:
            print(f"{output.folder}: {', '.join(grids)}")
        print(output.folder / "report.html")
    if drawer.failures:
        raise UserError("\n".join(drawer.failures))
